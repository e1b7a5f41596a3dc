"""Selectors that reach one namespace, and only some of its pods."""

from dataclasses import dataclass, replace
from typing import Self

from warmline.prometheus.promql import Scope, quote
from warmline.signals.settings import SignalSettings


@dataclass(frozen=True, slots=True)
class NarrowScope(Scope):
    # (label, operator, text)
    terms: tuple[tuple[str, str, str], ...] = ()

    @classmethod
    def of(cls, namespace: str, settings: SignalSettings) -> Self:
        return cls(frozenset([namespace]), settings.namespace_label, settings.pod_label, settings.prometheus_matchers)

    def where(self, label: str, operator: str, text: str) -> Self:
        return replace(self, terms=(*self.terms, (label, operator, text)))

    def select(self, *metrics: str, namespace_label: str | None = None) -> str:
        wide = Scope.select(self, *metrics, namespace_label=namespace_label)
        return wide[:-1] + "".join(f",{label}{operator}{quote(text)}" for label, operator, text in self.terms) + "}"
