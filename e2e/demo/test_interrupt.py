"""The demo, stopped under load, leaves nothing behind. It starts its own cluster: run it apart from e2e/cluster."""

import contextlib
import os
import signal
import sys
import tempfile
from pathlib import Path
from subprocess import DEVNULL, STDOUT, Popen

import pytest

from e2e.testbed.cluster import CHECKOUT
from e2e.testbed.machine import why_no_cluster
from e2e.testbed.tiers import require_tier
from e2e.testbed.wait import wait_for


def processes_with(variable: str) -> list[str]:
    """Everything that the demo starts on the host inherits its environment."""
    found = []
    for environ in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if variable.encode() in environ.read_bytes().split(b"\0"):
                found.append(environ.with_name("comm").read_text().strip())
    return found


@pytest.mark.skipif(sys.platform != "linux", reason="it finds processes through /proc")
def test_ctrl_c_under_load_cleans_up(tmp_path: Path) -> None:
    require_tier("cluster", why_no_cluster())
    output, kubeconfig = tmp_path / "output", tmp_path / "kubeconfig"
    kubeconfig.write_text("the user's own, and no client could read it")
    # Not in tmp_path, which is too long for the path of a socket.
    with tempfile.TemporaryDirectory() as scratch, output.open("w") as log:
        own = {"TMPDIR": scratch, "KUBECONFIG": str(kubeconfig), "WARMLINE_ARTIFACTS": str(tmp_path / "artifacts")}
        command = [sys.executable, "-m", "e2e.demo"]
        with Popen(
            command, cwd=CHECKOUT, env=os.environ | own, stdin=DEVNULL, stdout=log, stderr=STDOUT, process_group=0
        ) as demo:
            try:
                wait_for(
                    lambda: demo.poll() is not None or " ms  replicas " in output.read_text(),
                    "the client's first latency",
                    timeout_s=1200,
                    describe=output.read_text,
                )
                assert "kubectl" in processes_with(f"TMPDIR={scratch}"), output.read_text()
            finally:
                # To the whole group, as a terminal sends it.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(demo.pid, signal.SIGINT)

        assert demo.returncode == 130, output.read_text()
        assert output.read_text().endswith("Stopped, and cleaned up.\n")
        assert processes_with(f"TMPDIR={scratch}") == []
        assert list(Path(scratch).iterdir()) == []
    assert kubeconfig.read_text() == "the user's own, and no client could read it"
