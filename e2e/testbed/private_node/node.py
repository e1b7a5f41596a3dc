"""Starts Kubernetes's own programs inside the namespaces."""

import os
import signal
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from e2e.testbed.api_server import ApiServer
from e2e.testbed.cluster import Cluster
from e2e.testbed.private_node import buildah, configs
from e2e.testbed.private_node.namespaces import NODE_IP, POD_CIDR, Namespaces
from e2e.testbed.process import Daemon, run
from e2e.testbed.tools import install_node_packages, tool


class PrivateNode(Cluster):
    description = "a private node"
    # These processes are outside the PID namespace, and one that outlived a SIGKILL would keep the network alive.
    _end_with_parent = ("setpriv", "--pdeathsig=KILL")

    def build_image(self, name: str, context: Path) -> None:
        self._import_image(partial(buildah.build_and_export, name, context))

    @property
    def audit_log(self) -> Path:
        return self.directory / "audit.log"

    def signal_container(self, container_id: str, number: signal.Signals) -> None:
        """Through this node's own runtime, so it can reach no other process. The ID is as a pod's status gives it."""
        self._ctr("tasks", "kill", f"--signal={number.name}", container_id.removeprefix("containerd://"))

    def kill_api_server(self) -> None:
        """etcd stays up, and so does everything else."""
        # nsenter forks to enter the PID namespace, and passes no signal on.
        parent = self._api_server.server.process
        [child] = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split()
        os.kill(int(child), signal.SIGKILL)
        parent.wait(30)

    def restart_api_server(self) -> None:
        self._api_server.start_server()

    def _create(self, cleanup: ExitStack) -> None:
        install_node_packages()
        self._daemons = cleanup.enter_context(ExitStack())
        self._namespaces = Namespaces(self.directory)
        # Runs before the daemons are stopped: it ends them all at once, and they then only need collecting.
        cleanup.callback(self._namespaces.close)
        self.enter = self._namespaces.enter_network

        containerd = self._spawn("containerd", f"--config={configs.write_containerd_config(self.directory)}")
        audit = [
            f"--audit-policy-file={configs.write_audit_policy(self.directory)}",
            f"--audit-log-path={self.audit_log}",
        ]
        self._api_server = ApiServer(
            self.directory, address=NODE_IP, enter=self._namespaces.enter_all, server_flags=audit
        )
        self._start_control_plane(self._daemons.enter_context(self._api_server))
        containerd.wait_until(lambda: self._ctr("version", check=False), "containerd to answer")
        self._import_image(buildah.export_base)
        self._start_node()

    def _start_control_plane(self, api_server: ApiServer) -> None:
        common = (f"--kubeconfig={self.kubeconfig}", "--secure-port=0", "--leader-elect=false")
        self._spawn(tool("kube-scheduler"), *common)
        self._spawn(
            tool("kube-controller-manager"),
            *common,
            f"--service-account-private-key-file={api_server.service_account_key}",
            f"--root-ca-file={api_server.ca_file}",
            f"--flex-volume-plugin-dir={self.directory / 'volume-plugins'}",
            # After an outage of the API server, it could otherwise find the node silent and mark every pod unready.
            "--node-monitor-grace-period=10m",
        )

    def _start_node(self) -> None:
        self.kubelet_dir = str(self.directory / "kubelet")
        self._spawn(
            tool("kubelet"),
            f"--kubeconfig={self.kubeconfig}",
            f"--config={configs.write_kubelet_config(self.directory)}",
            f"--root-dir={self.kubelet_dir}",
            f"--node-ip={NODE_IP}",
            "--housekeeping-interval=1m",
        )
        self._spawn(
            tool("kube-proxy"),
            f"--kubeconfig={self.kubeconfig}",
            f"--cluster-cidr={POD_CIDR}",
            # Replies then come back through the node, whether or not the kernel filters bridged traffic.
            "--masquerade-all",
            # Zero leaves these settings of the machine as they are.
            "--conntrack-max-per-core=0",
            "--conntrack-tcp-timeout-established=0",
            "--conntrack-tcp-timeout-close-wait=0",
            "--oom-score-adj=0",
        )

    def _spawn(self, program: str | Path, *flags: str) -> Daemon:
        log = self.directory / f"{Path(program).name}.log"
        return self._daemons.enter_context(Daemon([*self._namespaces.enter_all, program, *flags], log))

    def _ctr(self, *args: str | Path, check: bool = True) -> bool:
        ctr = ["ctr", f"--address={configs.CONTAINERD_SOCKET}", "--namespace=k8s.io"]
        return run([*self._namespaces.enter_all, *ctr, *args], check=check, timeout_s=300).returncode == 0

    def _import_image(self, export: Callable[[Path], None]) -> None:
        with tempfile.TemporaryDirectory(dir=self.directory) as scratch:
            archive = Path(scratch, "image.tar")
            export(archive)
            self._ctr("images", "import", archive)
