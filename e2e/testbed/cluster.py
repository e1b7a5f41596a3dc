"""The interface that the private node and kind share."""

import json
import os
import shlex
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from e2e.testbed.api_client import ApiClient, Json
from e2e.testbed.process import Command, Daemon, run
from e2e.testbed.tools import tool

CHECKOUT = Path(__file__).resolve().parents[2]


class Cluster(ABC):
    """A throwaway one-node cluster. Get one from `e2e.testbed.bed.open_testbed`.

    Its kubeconfig, Helm's files and its logs are all in `directory`; the user's own are neither read nor written.
    """

    description: str
    kubelet_dir = "/var/lib/kubelet"
    """As the node sees it."""
    enter: Sequence[str] = ()
    """Put before a command of the host to let it reach the API server."""
    _end_with_parent: Sequence[str] = ()

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.kubeconfig = directory / "kubeconfig"
        self.api = ApiClient(directory / "api.sock")

    @abstractmethod
    def build_image(self, name: str, context: Path) -> None:
        """Builds the Dockerfile in `context`, reusing unchanged layers, and gives the image to the node as `name`."""

    @abstractmethod
    def _create(self, cleanup: ExitStack) -> None:
        """Brings up the API server and the node, writes `kubeconfig`, and leaves on `cleanup` what removes them."""

    def start(self, cleanup: ExitStack) -> None:
        self._create(cleanup)
        proxy = self.spawn_kubectl("proxy", f"--unix-socket={self.directory / 'api.sock'}")
        cleanup.callback(proxy.stop)
        proxy.wait_until(self._node_takes_pods, "the node to be ready", timeout_s=120)

    def kubectl(
        self, *args: str | Path, stdin: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        return run([*self.enter, tool("kubectl"), *args], stdin=stdin, check=check, env=self.environment())

    def spawn(self, command: Command, log: Path) -> Daemon:
        """A program of the host that can reach the API server."""
        return Daemon([*self.enter, *self._end_with_parent, *command], log, env=self.environment())

    def spawn_kubectl(self, verb: str, *args: str) -> Daemon:
        return self.spawn([tool("kubectl"), verb, *args], self.directory / f"kubectl-{verb}.log")

    def kubectl_command_line(self) -> str:
        """What a person types, in another terminal, in place of `kubectl`."""
        return shlex.join([*self.enter, str(tool("kubectl")), f"--kubeconfig={self.kubeconfig}"])

    def helm(self, *args: str | Path, stdin: str | None = None) -> subprocess.CompletedProcess[str]:
        return run([*self.enter, tool("helm"), *args], stdin=stdin, timeout_s=300, env=self.environment())

    def apply(self, *manifests: Json) -> None:
        self.kubectl(
            "apply", "--filename=-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
        )

    def environment(self) -> dict[str, str]:
        """The host's environment, without anything that could lead a client to another cluster or to a proxy."""
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("HELM_", "KUBE"))}
        homes = ("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME")
        own = {name: str(self.directory / name.lower()) for name in homes}
        return inherited | own | {"KUBECONFIG": str(self.kubeconfig), "KUBERC": "off", "NO_PROXY": "*", "no_proxy": "*"}

    def _node_takes_pods(self) -> bool:
        # A node is tainted until it is Ready.
        return any(not node["spec"].get("taints") for node in self.api.get("/api/v1/nodes")["items"])
