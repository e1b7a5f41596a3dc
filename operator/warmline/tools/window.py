"""What the commands that read a workload's past from Prometheus have in common."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import NoReturn

from warmline.api.duration import format_duration, parse_duration_s
from warmline.api.spec import ScaleTargetRef
from warmline.errors import InputError
from warmline.kube.cluster import RunningWorkload, spell
from warmline.prometheus.client import PrometheusError
from warmline.prometheus.history.names import generated_names
from warmline.prometheus.promql import any_of
from warmline.prometheus.scope import Scope
from warmline.prometheus.source import Source

_SHORTEST_S, _DAY_S = 10, 86_400


def length_of(flag: str, text: str, longest_s: int) -> int:
    """A duration as in Kubernetes, or days, as in 7d."""
    days = re.fullmatch(r"([0-9]{1,6})d", text)
    try:
        length_s = int(days[1]) * _DAY_S if days else parse_duration_s(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}") from None
    if not _SHORTEST_S <= length_s <= longest_s:
        raise InputError(f"{flag}: must be from {_SHORTEST_S}s to {spell_length(longest_s)}")
    return math.ceil(length_s)


def spell_length(length_s: int) -> str:
    return f"{length_s // _DAY_S}d" if length_s > _DAY_S and length_s % _DAY_S == 0 else format_duration(length_s)


def time_of(flag: str, text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None or not 2000 <= moment.year < 3000:
        raise InputError(f"{flag}: give a time with its zone, such as 2026-03-01T14:30:00Z")
    return int(moment.timestamp())


def now_of(source: Source) -> int:
    """On Prometheus's clock, which the samples are on."""
    answer = source.prometheus.query("vector(time())")
    if len(answer) != 1 or not 0 < answer[0].value < 1e11:
        raise PrometheusError("the answer is not Prometheus's; check --prometheus-url")
    return math.ceil(answer[0].value)


def scope_of(source: Source, namespace: str, target: ScaleTargetRef, workload: RunningWorkload | str) -> Scope:
    """The workload's pods, past ones too where their names tell. `workload` may be why the cluster could not say."""
    pattern = generated_names(target)
    if isinstance(workload, RunningWorkload):
        names = [replica.pod.name for replica in workload.replicas]
        others = [name for name in names if not (pattern and re.fullmatch(pattern, name))]
        pattern = "|".join(filter(None, (pattern, any_of(others))))
    if not pattern:
        why = workload if isinstance(workload, str) else "it has none now"
        raise InputError(f"the pods of {spell(target)} cannot be told by their names, and {why}")
    return Scope.of(namespace, source.settings).where(source.settings.pod_label, "=~", pattern)


def refuse_for_no_series(source: Source, namespace: str, target: ScaleTargetRef, when: str) -> NoReturn:
    settings = source.settings
    raise InputError(
        f"Prometheus at {source.place} has no series of a known server for the pods of {spell(target)} in namespace "
        f"{namespace}, {when}; check the name and --namespace, that the pods are scraped, and that their series have "
        f"the labels {settings.namespace_label} and {settings.pod_label} (or give --namespace-label and --pod-label)"
    )


@contextmanager
def reading_from(source: Source) -> Iterator[None]:
    try:
        yield
    except PrometheusError as error:
        is_late = "did not answer within" in str(error)
        advice = "; raise --prometheus-timeout, or shorten --since" if is_late else ""
        raise InputError(f"{source.place}: {error}{advice}") from None
