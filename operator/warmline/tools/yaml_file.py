"""YAML that keeps its lines, so that a fault in any field can be placed."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from warmline.errors import InputError, quote
from warmline.tools.files import Document, read_documents

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True, slots=True)
class YamlMapping:
    source: str
    fields: dict[Any, Any]
    # The same, as parsed, which knows the lines.
    node: yaml.Node

    def place(self, path: Sequence[int | str]) -> str:
        """The line of the field, or of the nearest one around it that is there."""
        node, line = self.node, self.node.start_mark.line
        for step in path:
            if not (pair := _child(node, step)):
                break
            line, node = pair[0].start_mark.line, pair[1]
        return f"{self.source}, line {line + 1}"

    def listed(self, key: str) -> list["YamlMapping"] | None:
        """The mappings in the list under `key`. None if it has no list."""
        if not (isinstance(self.fields.get(key), list) and (pair := _child(self.node, key))):
            return None
        items = zip(self.fields[key], pair[1].value, strict=True)
        return [YamlMapping(self.source, item, node) for item, node in items if isinstance(item, dict)]

    def validate(self, model: type[Model], *, under: str | None = None, see: str) -> Model:
        """Reads the whole, or its field `under`. An InputError has a line for each fault; `see` lists the fields."""
        try:
            return model.model_validate(self.fields[under] if under else self.fields, by_name=False)
        except ValidationError as error:
            faults = [((under,) * bool(under) + fault["loc"], fault) for fault in error.errors()[:20]]
            lines = (self.describe(path, _cause(fault, model, see)) for path, fault in faults)
            raise InputError("\n".join(lines)) from error

    def describe(self, path: Sequence[Any], cause: str) -> str:
        return ": ".join(filter(None, (self.place(path), ".".join(map(str, path)), cause)))


def read_yaml(path: Path, max_bytes: int) -> list[YamlMapping]:
    """The file's documents, but for those that are no mapping."""
    return [mapping for document in read_documents(path, max_bytes) for mapping in _parse(document)]


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # PyYAML would let the later of two equal keys win in silence.
        node, seen = super().compose_mapping_node(anchor), set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<"):
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{quote(key.value)} is set twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return node


def _parse(document: Document) -> Iterator[YamlMapping]:
    try:
        loader = _Loader(document.text)
        while loader.check_node() and (node := loader.get_node()):
            if isinstance(fields := loader.construct_document(node), dict):
                yield YamlMapping(document.name, fields, node)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        if "\u00a0" in document.text:
            hint += "; the file has non-breaking spaces, which YAML does not take for spaces"
        raise InputError(f"{document.name}, line {line + 1}: not valid YAML: {error.problem}{hint}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{document.name}: not valid YAML: {str(error).splitlines()[0]}") from error


def _child(node: yaml.Node, key: int | str) -> tuple[yaml.Node, yaml.Node] | None:
    if isinstance(node, yaml.SequenceNode) and isinstance(key, int) and key < len(node.value):
        return node.value[key], node.value[key]
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return next((pair for pair in reversed(pairs) if pair[0].value == key), None)


def _cause(fault: ErrorDetails, model: type[BaseModel], see: str) -> str:
    if fault["type"] == "missing":
        return "must be set"
    if fault["type"] == "extra_forbidden":
        name = str(fault["loc"][-1])
        near = difflib.get_close_matches(name, _field_names(model) - {name}, n=1, cutoff=0.7)
        return "there is no such field here; " + (f"did you mean {near[0]}?" if near else f"see {see}")
    cause = fault["msg"].removeprefix("Value error, ")
    if fault["type"] in ("int_type", "float_type", "bool_type") and isinstance(fault["input"], str):
        cause += f", not the text {quote(fault['input'])}"
    return cause


def _field_names(annotation: Any) -> set[str]:
    """Of a model, and of every model inside it."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return {name for argument in get_args(annotation) for name in _field_names(argument)}
    fields = annotation.model_fields.items()
    return {each for name, field in fields for each in {field.alias or name} | _field_names(field.annotation)}
