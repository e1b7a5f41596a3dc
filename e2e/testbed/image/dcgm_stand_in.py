"""A stand-in for dcgm-exporter, which needs a GPU: a made-up GPU for each Ready pod, as active as it is told."""

import argparse
import signal
import uuid

import control
from ready_pods import ReadyPods

METRIC = "DCGM_FI_PROF_GR_ENGINE_ACTIVE"


class StandIn:
    def __init__(self, namespace: str, selector: str, activity: float) -> None:
        self._namespace = namespace
        self._pods = ReadyPods(namespace, selector)
        self._activity = activity

    def set_activity(self, activity: float) -> None:
        self._activity = activity

    def metrics(self) -> str:
        lines = [f"# TYPE {METRIC} gauge"]
        for pod in self._pods.addresses:
            gpu = f'gpu="0",UUID="GPU-{uuid.uuid5(uuid.NAMESPACE_URL, pod)}",device="nvidia0",modelName="stand-in"'
            workload = f'container="triton",namespace="{self._namespace}",pod="{pod}"'
            lines.append(f'{METRIC}{{{gpu},Hostname="stand-in",{workload}}} {self._activity:f}')
        return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--namespace", required=True)
    parser.add_argument("--selector", required=True)
    parser.add_argument("--activity", type=float, required=True)
    stand_in = StandIn(**vars(parser.parse_args()))
    control.serve({"/metrics": stand_in.metrics, "/activity": stand_in.set_activity, "/ready": dict})
    signal.pause()


if __name__ == "__main__":
    main()
