"""Gives the cluster's node a stand-in driver and device plugin, and runs the chart's agent on it."""

import base64
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import yaml

from e2e.testbed import pods, release
from e2e.testbed.api_client import Json
from e2e.testbed.cluster import CHECKOUT, Cluster
from e2e.testbed.nvml import library
from e2e.testbed.wait import wait_for

AGENT_NAMESPACE = "warmline-agent"
_NAME = "nvml-stand-in"
_METADATA = {"name": _NAME, "namespace": pods.NAMESPACE}
# Both kinds of node have a /var/lib of their own, which goes when they do.
_DRIVER_DIR = "/var/lib/testbed-driver"
_PLUGIN_DIR = "/var/lib/kubelet/device-plugins"


class StandInGpus:
    """Creating one waits until the node offers `device_ids` as `resource`."""

    def __init__(self, cluster: Cluster, readings: library.Readings, resource: str, device_ids: Sequence[str]) -> None:
        self._cluster = cluster
        cluster.apply(_config_map(readings), _plugin_pod(resource, device_ids))
        offer = (resource, str(len(device_ids)))
        wait_for(
            lambda: offer in cluster.api.get("/api/v1/nodes")["items"][0]["status"]["allocatable"].items(),
            f"the node to offer {resource}",
            timeout_s=180,
            interval_s=1,
            describe=lambda: cluster.kubectl("logs", f"--namespace={pods.NAMESPACE}", _NAME, check=False),
        )

    def set_readings(self, readings: library.Readings) -> None:
        replace = "cat > /driver/next && mv /driver/next /driver/state"
        command = ["exec", "--stdin", f"--namespace={pods.NAMESPACE}", _NAME, "--", "sh", "-c", replace]
        self._cluster.kubectl(*command, stdin=library.state_text(readings))

    def delete(self) -> None:
        self._cluster.api.delete(f"/api/v1/namespaces/{pods.NAMESPACE}/pods/{_NAME}")


class Agent:
    """The agent's objects as Helm renders them. They are applied beside the release, which other tests are using."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        environment = {library.STATE_VARIABLE: "/opt/nvidia/lib/state", "WARMLINE_ACTIVITY_WINDOW": "2s"}
        values = {
            "image": release.IMAGE_VALUES,
            "agent": {
                "enabled": True,
                "kubeletDir": cluster.kubelet_dir,
                "driverLibraryDir": _DRIVER_DIR,
                "nodeSelector": {"kubernetes.io/os": "linux"},
                "extraEnv": [{"name": name, "value": value} for name, value in environment.items()],
            },
        }
        chart = CHECKOUT / "charts/warmline"
        options = [f"--values={chart}/ci/minimal-values.yaml", "--values=-", "--show-only=templates/agent-*.yaml"]
        rendered = cluster.helm("template", "warmline", chart, *options, stdin=json.dumps(values)).stdout
        cluster.apply(*filter(None, yaml.safe_load_all(rendered)))
        wait_for(self._ready, "the agent to be Ready", timeout_s=180, interval_s=1, describe=self.log)

    def pods(self) -> list[Json]:
        return self._cluster.api.get(f"/api/v1/namespaces/{AGENT_NAMESPACE}/pods")["items"]

    def log(self) -> str:
        logs = self._cluster.kubectl("logs", f"--namespace={AGENT_NAMESPACE}", "daemonset/warmline-agent", check=False)
        return logs.stdout + logs.stderr

    def delete(self) -> None:
        self._cluster.api.delete(f"/api/v1/namespaces/{AGENT_NAMESPACE}")

    def _ready(self) -> bool:
        return any(
            container["ready"] for pod in self.pods() for container in pod["status"].get("containerStatuses", ())
        )


def _config_map(readings: library.Readings) -> Json:
    with tempfile.TemporaryDirectory() as scratch:
        binary = base64.b64encode(library.build(Path(scratch)).read_bytes()).decode()
    scripts = {name: Path(__file__).with_name(name).read_text() for name in ("device_plugin.py", "wire.py")}
    data = {"data": scripts | {"state": library.state_text(readings)}, "binaryData": {library.NAME: binary}}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": _METADATA, **data}


def _plugin_pod(resource: str, device_ids: Sequence[str]) -> Json:
    script = f'cp /files/{library.NAME} /files/state /driver/ && exec python3 /files/device_plugin.py "$@"'
    mounts = {"files": "/files", "driver": "/driver", "plugins": _PLUGIN_DIR}
    container = {
        "name": "plugin",
        # Warmline's image, for its gRPC.
        "image": f"{release.IMAGE_REPOSITORY}:{release.IMAGE_TAG}",
        "imagePullPolicy": "Never",
        "command": ["sh", "-c", script, "sh", resource, *device_ids],
        "securityContext": {"runAsUser": 0},
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in mounts.items()],
    }
    volumes = [
        {"name": "files", "configMap": {"name": _NAME}},
        {"name": "driver", "hostPath": {"path": _DRIVER_DIR, "type": "DirectoryOrCreate"}},
        {"name": "plugins", "hostPath": {"path": _PLUGIN_DIR, "type": "Directory"}},
    ]
    spec = {"containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 0}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": _METADATA, "spec": spec}
