"""Nothing in a policy can grow without a stated limit."""

import pytest

from scripts.reference.api import api_page
from warmline.api.crd import POLICY, resource_schema

LIMITS = {"string": "maxLength", "array": "maxItems"}


def fields(path, node):
    yield path, node
    for name, child in node.get("properties", {}).items():
        yield from fields(f"{path}.{name}", child)
    if "items" in node:
        yield from fields(f"{path}[]", node["items"])


def is_bounded(node):
    if node["type"] == "object":
        return "properties" in node
    return node["type"] not in LIMITS or LIMITS[node["type"]] in node or "enum" in node


@pytest.mark.parametrize("part", ["spec", "status"])
def test_every_list_and_string_has_a_limit(part):
    nodes = dict(fields(part, resource_schema()["properties"][part]))
    assert {node["type"] for node in nodes.values()} >= set(LIMITS)
    assert [path for path, node in nodes.items() if not is_bounded(node)] == []


def test_the_reference_states_the_limits():
    assert "| `steps` | list of at most 16, each: string, at most 253 characters |" in api_page(POLICY)
