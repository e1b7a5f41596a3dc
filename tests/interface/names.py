"""The public names of today's code. Run as a module, it adds the new ones to the record of those that are promised."""

import json
import re
from pathlib import Path

import typer
import yaml

from tests.docs.pages import ROOT
from warmline.api.reasons import ConditionType, Reason
from warmline.cli.main import app

RECORD = Path(__file__).with_name("promised.txt")


def promised_names():
    return set(RECORD.read_text().splitlines())


def present_names():
    return {*_resources(), *_reasons(), *_chart(), *_commands(typer.main.get_command(app), "warmline"), *_metrics()}


def _fields(schema, path, definitions):
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    yield path
    yield from (f"{path}={choice}" for choice in schema.get("enum", ()))
    for name, inner in schema.get("properties", {}).items():
        yield from _fields(inner, f"{path}.{name}", definitions)
    for inner in (schema.get("items"), schema.get("additionalProperties")):
        if isinstance(inner, dict):
            yield from _fields(inner, f"{path}[]", definitions)


def _resources():
    for path in ROOT.glob("crds/autoscaling.*.yaml"):
        crd = yaml.safe_load(path.read_text())["spec"]
        names = crd["names"]
        yield from (f"resource {name}" for name in (f"{names['plural']}.{crd['group']}", *names.get("shortNames", ())))
        for version in crd["versions"]:
            yield from _fields(version["schema"]["openAPIV3Schema"], f"field {version['name']}/{names['kind']}", {})


def _reasons():
    yield from (f"reason {reason}" for reason in Reason)
    yield from (f"condition {condition}" for condition in ConditionType)


def _chart():
    schema = json.loads((ROOT / "charts/warmline/values.schema.json").read_text())
    for name, inner in schema["properties"].items():
        yield from _fields(inner, f"value {name}", schema["definitions"])
    groups = yaml.safe_load((ROOT / "charts/warmline/files/alerts.yaml").read_text())["groups"]
    yield from (f"alert {rule['alert']}" for group in groups for rule in group["rules"] if "alert" in rule)


def _commands(command, words):
    yield f"command {words}"
    for parameter in command.params:
        yield from (f"flag {words} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts) if flag[0] == "-")
        yield from (f"variable {name}" for name in re.findall(r"WARMLINE_\w+", parameter.help or ""))
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{words} {name}")


def _metrics():
    """Other tests hold this page to what the operator and the agent serve."""
    text = (ROOT / "docs/reference/metrics.md").read_text()
    yield from (f"metric {name}" for name in re.findall(r"^\| `(warmline_\w+)`", text, re.M))


if __name__ == "__main__":
    RECORD.write_text("".join(f"{name}\n" for name in sorted(promised_names() | present_names())))
