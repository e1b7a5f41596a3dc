"""A model's JSON schema, rewritten into the structural form that a CRD accepts."""

from typing import Any

from warmline.api.base import ApiModel

Schema = dict[str, Any]

_DROPPED = {"title", "$defs"}
_CLOSED = ("additionalProperties", False)
_EXCLUSIVE_BOUNDS = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


def structural_schema(model: type[ApiModel]) -> Schema:
    schema = model.model_json_schema()
    return _rewrite(schema, schema.get("$defs", {}))


def _rewrite(node: Schema, definitions: dict[str, Schema]) -> Schema:
    result: Schema = {}
    for key, value in _inline(node, definitions).items():
        if key in _DROPPED or (key == "default" and value in (None, [])) or (key, value) == _CLOSED:
            continue
        if key == "properties":
            result[key] = {name: _rewrite(child, definitions) for name, child in value.items()}
        elif key in ("items", "additionalProperties"):
            result[key] = _rewrite(value, definitions)
        elif key == "const":
            result["enum"] = [value]
        elif key in _EXCLUSIVE_BOUNDS:
            result |= {_EXCLUSIVE_BOUNDS[key]: value, key: True}
        else:
            result[key] = value
    return {key: result[key] for key in sorted(result, key=_reading_order)}


def _inline(node: Schema, definitions: dict[str, Schema]) -> Schema:
    """Replace a reference, or "this or null", with the type itself. The field's own keywords win."""
    own = dict(node)
    if reference := own.pop("$ref", None):
        return _inline(definitions[reference.rpartition("/")[2]], definitions) | own
    if choices := own.pop("anyOf", None):
        types = [choice for choice in choices if choice != {"type": "null"}]
        if len(types) != 1:
            raise TypeError(f"a field of a CRD has one type, but {node.get('title')!r} has {len(types)}")
        return _inline(types[0], definitions) | own
    return own


def _reading_order(key: str) -> tuple[int, str]:
    return {"description": 0, "type": 1, "properties": 3, "items": 3}.get(key, 2), key
