"""The network, mount, PID and host-name namespaces that hold the node."""

import contextlib
import subprocess
import sys
from pathlib import Path

BRIDGE = "pods0"
NODE_IP = "10.88.0.1"
POD_CIDR = "10.88.0.0/16"


class Namespaces:
    def __init__(self, directory: Path) -> None:
        unshare = ["unshare", "--net", "--mount", "--pid", "--uts", "--fork", "--mount-proc", "--kill-child"]
        init = [sys.executable, "-I", str(Path(__file__).with_name("init.py")), str(directory), BRIDGE, f"{NODE_IP}/16"]
        # In a session of its own, so that Ctrl-C leaves the order of the cleanup to this process.
        self._holder = subprocess.Popen(
            [*unshare, *init],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        assert self._holder.stdout
        if (line := self._holder.stdout.readline()) != "ready\n":
            raise RuntimeError(f"Cannot set up the private node's namespaces:\n{line}{self._holder.communicate()[0]}")
        held = f"/proc/{self._holder.pid}/ns"
        self.enter_network = ["nsenter", f"--net={held}/net"]
        others = [f"--mount={held}/mnt", f"--uts={held}/uts", f"--pid={held}/pid_for_children"]
        # All pods together weigh as much as one thread of the host, so a busy control plane would slow their replies.
        self.enter_all = ["nice", "-n", "10", *self.enter_network, *others]

    def close(self) -> None:
        """Ends every process that was started with `enter_all`, and the pods with them."""
        if self._holder.returncode is None:
            self._holder.communicate(timeout=120)
            _remove_empty_pod_cgroups()


def _remove_empty_pod_cgroups() -> None:
    """Cgroups are all that outlives the namespaces. The kernel refuses to remove one that is in use."""
    root = Path("/sys/fs/cgroup")
    for parent in (*root.glob("k8s.io"), *root.glob("*/k8s.io")):
        for cgroup in (*parent.glob("*/"), parent):
            with contextlib.suppress(OSError):
                cgroup.rmdir()
