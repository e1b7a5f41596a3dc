"""The fields of a policy and of a budget, from their models."""

import json
from collections.abc import Iterator

from scripts.reference.markdown import table
from warmline.api.base import GROUP, SHORT_NAME, VERSION
from warmline.api.crd import BUDGET, POLICY, Resource, resource_schema
from warmline.api.rules import DURATION_RANGE_KEY, VALIDATIONS_KEY
from warmline.api.schema import Schema

_INTRODUCTION = f"""\
# {POLICY.kind} API

{POLICY.description}
Its API version is `{GROUP}/{VERSION}` and its short name is `{SHORT_NAME}`.
It can scale only a workload in its own namespace.
[examples/](../../examples) has whole policies, and `kubectl explain {SHORT_NAME}.spec` prints this reference.
A `{BUDGET.kind}` has [its own](api-budget.md).

A duration is a number and a unit (`us`, `ms`, `s`, `m`, `h`), or up to three of them: `200ms`, `1.6s`, `4m10s`.
It is at most 48 characters long, and there is no unit for days.
The API server refuses a policy that breaks a limit or a rule on this page."""
_BUDGET_INTRODUCTION = f"""\
# {BUDGET.kind} API

{BUDGET.description}
Its API version is `{GROUP}/{VERSION}`, and it is cluster-scoped.
[Budgets](../budgets.md) explains how its GPUs are shared.
The API server refuses a budget that breaks a limit or a rule on this page."""


def api_page(resource: Resource) -> str:
    fields = resource_schema(resource)["properties"]
    columns = (
        (f"`{column.name.upper()}`", "with `-o wide`" if column.wide else "always", column.description)
        for column in resource.columns
    )
    blocks = [
        _BUDGET_INTRODUCTION if resource is BUDGET else _INTRODUCTION,
        *_sections("spec", fields["spec"]),
        *_sections("status", fields["status"]),
        f"## kubectl get {(*resource.short_names, resource.plural)[0]}",
        f"A column is empty until Warmline has that figure for the {resource.kind}.",
        table(("Column", "Shown", "Meaning"), columns),
    ]
    return "\n\n".join(blocks) + "\n"


def _sections(path: str, node: Schema) -> Iterator[str]:
    """The blocks for an object, then for each object inside it."""
    fields: dict[str, Schema] = node["properties"]
    yield f"{'###' if '.' in path else '##'} {path}"
    yield node["description"]
    if path.startswith("spec"):
        rows = (
            (f"`{name}`", _type(f"{path}.{name}", field), _default(name, node), field["description"])
            for name, field in fields.items()
        )
        yield table(("Field", "Type", "Default", "Meaning"), rows)
    else:
        yield table(
            ("Field", "Type", "Meaning"),
            ((f"`{name}`", _type(f"{path}.{name}", field), field["description"]) for name, field in fields.items()),
        )
    if rules := node.get(VALIDATIONS_KEY):
        yield "Rules:"
        yield "\n".join(f"- {rule['message']}" for rule in rules)
    for name, field in fields.items():
        inner = field.get("items", field)
        if "properties" in inner:
            yield from _sections(f"{path}.{name}", inner | {"description": field["description"]})


def _type(path: str, field: Schema) -> str:
    if "properties" in field:
        return f"[object](#{path.replace('.', '').lower()})"
    if "items" in field:
        limit = f" of at most {field['maxItems']:,}" if "maxItems" in field else ""
        return f"list{limit}, each: {_type(path, field['items'])}"
    if "additionalProperties" in field:
        return f"map of at most {field['maxProperties']:,}, each: {_type(path, field['additionalProperties'])}"
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if DURATION_RANGE_KEY in field:
        return "duration, `{}` to `{}`".format(*field[DURATION_RANGE_KEY])
    if "minimum" in field and "maximum" in field:
        above = "above " if field.get("exclusiveMinimum") else ""
        return f"{field['type']}, {above}{field['minimum']:,.10g} to {field['maximum']:,.10g}"
    if field.get("format") == "date-time":
        return "time"
    return f"string, at most {field['maxLength']:,} characters" if "maxLength" in field else str(field["type"])


def _default(name: str, parent: Schema) -> str:
    if name in parent.get("required", ()):
        return "required"
    default = parent["properties"][name].get("default")
    if default is None:
        return ""
    return f"`{default if isinstance(default, str) else json.dumps(default)}`"
