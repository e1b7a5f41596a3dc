"""Builds selectors in which every outside string stays text."""

import functools
import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass


def check_label_name(name: str) -> str:
    if not re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_]*", name):
        raise ValueError(f"{name!r} is not a label name; use letters, digits and underscores")
    return name


def quote(text: str) -> str:
    # PromQL reads JSON's escapes, except for the surrogate pairs that ASCII-only JSON would use.
    return json.dumps(text, ensure_ascii=False)


def any_of(texts: Collection[str]) -> str:
    """A pattern that matches just these strings."""
    return "|".join(re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text) for text in sorted(texts))


# A time slot's query names its namespaces many times, and they seldom change.
@functools.lru_cache(maxsize=64)
def _pattern(namespaces: frozenset[str]) -> str:
    return quote(any_of(namespaces))


@dataclass(frozen=True, slots=True)
class Scope:
    """The series that one tick reads."""

    namespaces: frozenset[str]
    namespace_label: str
    pod_label: str
    matchers: Mapping[str, str]

    def select(self, *metrics: str, namespace_label: str | None = None) -> str:
        return self._select(metrics, f"{namespace_label or self.namespace_label}=~{_pattern(self.namespaces)}")

    def select_where(self, metric: str, namespace_label: str, *terms: str) -> str:
        """`terms` are matchers of the caller's own, and never hold an outside string."""
        return self._select((metric,), f"{namespace_label}=~{_pattern(self.namespaces)}", *terms)

    def select_anywhere(self, metric: str) -> str:
        """In all namespaces, so only to filter the scope's own series by."""
        return self._select((metric,))

    def _select(self, metrics: tuple[str, ...], *own_terms: str) -> str:
        terms = [
            f"__name__={quote(metrics[0])}" if len(metrics) == 1 else f"__name__=~{quote(any_of(metrics))}",
            *own_terms,
            *(f"{label}={quote(value)}" for label, value in self.matchers.items()),
        ]
        return "{" + ",".join(terms) + "}"
