"""The policies' series in Prometheus's text format.

Written by hand for speed: 1,000 policies have about 50,000, and the client library would validate every label each
time.
"""

from collections.abc import Mapping
from functools import lru_cache

from warmline.controller.metrics.readings import POLICY_COUNTERS, POLICY_GAUGES, policy_readings
from warmline.controller.tick.workers import Worker
from warmline.kube.client import PolicyRef

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def policy_series(workers: Mapping[PolicyRef, Worker]) -> str:
    families = {
        name: [f"# HELP warmline_{name} {text}\n# TYPE warmline_{name} {kind}\n"]
        for kind, helps in (("gauge", POLICY_GAUGES), ("counter", POLICY_COUNTERS))
        for name, text in helps.items()
    }
    for ref, worker in workers.items():
        # A standby has no reporter, and so does not double the leader's series.
        if worker.reporter is None:
            continue
        own = f"{_label('policy', ref.name)},{_label('namespace', ref.namespace)}"
        for name, labels, value in policy_readings(worker.reporter, worker.scaler):
            if value is not None:
                further = _further_labels(*labels.items()) if labels else ""
                families[name].append(f"warmline_{name}{{{own}{further}}} {float(value)!r}\n")
    return "".join(map("".join, families.values()))


def _label(name: str, value: str) -> str:
    return f'{name}="{value.translate(_ESCAPES)}"'


@lru_cache(maxsize=1024)
def _further_labels(*labels: tuple[str, str]) -> str:
    return "".join(f",{_label(name, value)}" for name, value in labels)
