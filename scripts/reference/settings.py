"""The chart's values, from values.yaml and its comments."""

import json
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import yaml

from scripts.reference.markdown import ROOT, fill, from_plain, table

# Kubernetes defines what is inside these, so each is one row.
_SHOWN_WHOLE = {"resources", "podSecurityContext", "securityContext"}


def settings_page() -> str:
    text = (ROOT / "charts/warmline/values.yaml").read_text(encoding="utf-8")
    rows = _rows("", yaml.compose(text), yaml.safe_load(text), text.splitlines())
    return fill("settings.md", values=table(("Value", "Default", "Meaning"), rows))


def _rows(prefix: str, node: yaml.Node, values: dict[str, Any], lines: list[str]) -> Iterator[tuple[str, str, str]]:
    for key, inner in node.value:
        name, value = f"{prefix}{key.value}", values[key.value]
        meaning = "" if node.flow_style else _comment_above(lines, key.start_mark.line)
        # At the third level there are only references to a Secret or a ConfigMap.
        is_whole = key.value in _SHOWN_WHOLE or prefix.count(".") == 2
        if value and isinstance(value, dict) and not is_whole:
            if meaning:
                yield f"**`{name}`**", "", meaning
            yield from _rows(f"{name}.", inner, value, lines)
        else:
            yield f"`{name}`", _default(value), meaning


def _comment_above(lines: list[str], line: int) -> str:
    """Without the indented lines, which are examples."""
    upwards = takewhile(lambda each: each.startswith("#"), (each.strip() for each in reversed(lines[:line])))
    return from_plain(" ".join(each[2:] for each in reversed(list(upwards)) if not each.startswith("#  ")))


def _default(value: Any) -> str:
    if value in ("", [], {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"
