"""The first process of the node's namespaces. It sets them up, and lives until its input closes.

When it ends, the kernel ends every other process in them. The input closes however the testbed ends, so not even
a SIGKILL leaves a node behind. It is run as a script, with the standard library alone.
"""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

# The kubelet sets these for the whole machine unless it finds them so already.
_KUBELET_SYSCTLS = {"vm/overcommit_memory": 1, "kernel/panic": 10, "kernel/panic_on_oops": 1}


def _run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def _set_up_network(bridge: str, address_cidr: str) -> None:
    socket.sethostname("private-node")
    _run("ip", "link", "set", "lo", "up")
    _run("ip", "link", "add", bridge, "type", "bridge")
    # A bridge otherwise takes its lowest port's address, which would change under the pods as they come and go.
    _run("ip", "link", "set", bridge, "address", "02:00:00:00:00:01", "up")
    _run("ip", "address", "add", address_cidr, "dev", bridge)
    # It leads nowhere, but a Service's address needs some route before iptables can rewrite it.
    _run("ip", "route", "add", "default", "dev", bridge)


def _shield_the_machine(directory: Path) -> None:
    for path in ("/run", "/var/log", "/var/lib"):
        _run("mount", "-t", "tmpfs", "tmpfs", path)
    for path in ("/proc/sys/vm", "/proc/sys/kernel"):
        _run("mount", "--bind", "-o", "ro", path, path)
    for name, value in _KUBELET_SYSCTLS.items():
        stand_in = directory / f"sysctl-{Path(name).name}"
        stand_in.write_text(f"{value}\n")
        _run("mount", "--bind", stand_in, f"/proc/sys/{name}")
    # Shared among the node's own processes only: unshare has already cut the link to the host's mounts.
    _run("mount", "--make-rshared", "/")


def main(directory: str, bridge: str, address_cidr: str) -> None:
    if os.getpid() != 1:
        sys.exit("This changes mounts and the network, so it runs only as the first process of new namespaces.")
    _set_up_network(bridge, address_cidr)
    _shield_the_machine(Path(directory))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Has the kernel reap the orphans.
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
