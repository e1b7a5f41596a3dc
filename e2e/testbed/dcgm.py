"""A stand-in for dcgm-exporter, which needs a GPU. The server itself is image/dcgm_stand_in.py."""

from typing import Literal

from e2e.testbed import pods
from e2e.testbed.api_client import Json
from e2e.testbed.workload import Workload

Labelling = Literal["pod", "exported_pod"]
_LABEL = "dcgm_labelling"


def scrape_job(labelling: Labelling) -> Json:
    """The exporter's labels are the same either way. As in a real cluster, `honor_labels` is what tells them apart."""
    return {
        "job_name": f"dcgm-stand-in-{labelling}",
        "honor_labels": labelling == "pod",
        "kubernetes_sd_configs": [{"role": "pod", "namespaces": {"names": [pods.NAMESPACE]}}],
        "relabel_configs": [
            {"source_labels": [f"__meta_kubernetes_pod_label_{_LABEL}"], "regex": labelling, "action": "keep"},
            {"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"},
            {"source_labels": ["__meta_kubernetes_pod_name"], "target_label": "pod"},
        ],
    }


class DcgmStandIn:
    """Reports one GPU for each of the workload's Ready pods, at an engine activity from 0 to 1."""

    def __init__(self, workload: Workload, labelling: Labelling, activity: float) -> None:
        self._pod = pods.ScriptPod(
            workload.cluster,
            f"dcgm-stand-in-{workload.namespace}-{workload.name}",
            "dcgm_stand_in.py",
            [f"--namespace={workload.namespace}", f"--selector={workload.selector}", f"--activity={activity}"],
            {_LABEL: labelling},
        )

    def set_activity(self, activity: float) -> None:
        self._pod.call("activity", activity=activity)

    def delete(self) -> None:
        self._pod.delete()
