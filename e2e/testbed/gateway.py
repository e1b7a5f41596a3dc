"""A stand-in for a gateway, in the testbed's own namespace. The server itself is image/gateway_stand_in.py."""

from e2e.testbed.pods import ScriptPod
from e2e.testbed.workload import Workload


class GatewayStandIn:
    """Counts requests under the workload's name, as the wake source `gateway`."""

    def __init__(self, workload: Workload) -> None:
        flags = [f"--namespace={workload.namespace}", f"--service={workload.name}"]
        flags += [f"--selector={workload.selector}", f"--model={workload.model.name}"]
        # That scrape job gives each series the namespace of the pod that serves it, as a real gateway's job does.
        labels = {"dcgm_labelling": "exported_pod"}
        self._pod = ScriptPod(workload.cluster, f"gateway-{workload.namespace}", "gateway_stand_in.py", flags, labels)

    def request(self) -> int:
        """Returns the HTTP status."""
        return self._pod.call("request")

    def delete(self) -> None:
        self._pod.delete()
