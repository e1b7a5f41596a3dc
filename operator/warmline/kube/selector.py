"""Label selectors in the string form that `/scale` gives."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_KEY = r"[A-Za-z0-9][-A-Za-z0-9_./]*"
_VALUE = r"[-A-Za-z0-9_.]*"
_EXISTS = re.compile(rf"(!?)\s*({_KEY})")
_EQUALS = re.compile(rf"({_KEY})\s*(!=|==|=)\s*({_VALUE})")
_IN_SET = re.compile(rf"({_KEY})\s+(in|notin)\s*\(([-A-Za-z0-9_.,\s]*)\)")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")


@dataclass(frozen=True, slots=True)
class _Requirement:
    key: str
    # None stands for any value.
    values: frozenset[str] | None
    negated: bool

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = self.key in labels and (self.values is None or labels[self.key] in self.values)
        return found != self.negated


@dataclass(frozen=True, slots=True)
class Selector:
    text: str
    requirements: tuple[_Requirement, ...]

    @property
    def exact_labels(self) -> list[tuple[str, str]]:
        """The (key, value) pairs that every match has."""
        return [
            (each.key, value)
            for each in self.requirements
            if each.values is not None and len(each.values) == 1 and not each.negated
            for value in each.values
        ]

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.holds(labels) for requirement in self.requirements)


def parse_selector(text: str) -> Selector:
    """Raises ValueError for an empty selector too, since it would take every pod of the namespace."""
    return Selector(text, tuple(_parse_requirement(term.strip()) for term in _COMMA_OUTSIDE_BRACKETS.split(text)))


def _parse_requirement(term: str) -> _Requirement:
    if match := _EQUALS.fullmatch(term):
        return _Requirement(match[1], frozenset({match[3]}), match[2] == "!=")
    if match := _IN_SET.fullmatch(term):
        return _Requirement(match[1], frozenset(value.strip() for value in match[3].split(",")), match[2] == "notin")
    if match := _EXISTS.fullmatch(term):
        return _Requirement(match[2], None, match[1] == "!")
    raise ValueError(f"{term!r} is not a label requirement")
