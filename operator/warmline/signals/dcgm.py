"""dcgm-exporter's engine activity, joined to the pods that hold the GPUs."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from warmline.signals.prometheus import Series
from warmline.signals.promql import Scope
from warmline.signals.settings import SignalSettings

_ENGINE_ACTIVE = "DCGM_FI_PROF_GR_ENGINE_ACTIVE"
_GPU_LABELS = ("UUID", "uuid", "gpu", "GPU_I_ID")


def labellings(settings: SignalSettings) -> list[tuple[str, str]]:
    """(namespace label, pod label) pairs, in the order that they are tried."""
    if settings.gpu_namespace_label and settings.gpu_pod_label:
        return [(settings.gpu_namespace_label, settings.gpu_pod_label)]
    # Where `exported_pod` exists, `pod` is the exporter's own.
    pairs = [
        ("exported_namespace", "exported_pod"),
        ("namespace", "pod"),
        (settings.namespace_label, settings.pod_label),
    ]
    return list(dict.fromkeys(pairs))


def query(scope: Scope, pairs: list[tuple[str, str]]) -> str:
    labels = ",".join(dict.fromkeys((*(label for pair in pairs for label in pair), *_GPU_LABELS)))
    selectors = " or ".join(scope.select(_ENGINE_ACTIVE, namespace_label=label) for label, _ in pairs)
    return f"max by({labels})({selectors})"


def activity_by_pod(answer: Iterable[Series], pairs: list[tuple[str, str]]) -> dict[tuple[str, str], float]:
    """The mean over each pod's GPUs, by (namespace, pod)."""
    readings: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
    for labels, value, _ in answer:
        for namespace_label, pod_label in pairs:
            if pod_label in labels:
                # Some builds give a huge number for a reading that failed.
                if 0 <= value <= 1:
                    readings[labels.get(namespace_label, labels.get("namespace", "")), labels[pod_label]].append(value)
                break
    return {pod: fmean(values) for pod, values in readings.items()}
