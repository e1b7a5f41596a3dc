"""How the agent starts, reports its health and stops."""

import signal
import socket

import pytest

from e2e.integration.agent.host import pod
from e2e.testbed.nvml import library
from e2e.testbed.nvml.library import driver, gpu, gpu_uuid
from e2e.testbed.wait import wait_for


def refusal(host):
    agent = host.spawn()
    assert agent.process.wait(60) == 2
    [line] = agent.log.read_text().splitlines()
    return line


def test_with_no_driver_it_exits_2_with_one_line(host, tmp_path):
    # A file that cannot be loaded hides the real library, on a machine that has one.
    (tmp_path / library.NAME).touch()
    host.library_dir = tmp_path
    assert refusal(host).startswith("warmline: no usable NVIDIA driver: libnvidia-ml.so.1 was not found")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"driver.init": "!9"}, "kernel module is not loaded"),
        ({"driver.init": "!999"}, "NVML says 'Unknown Error'"),
        ({"driver.count": 0}, "shows no GPU"),
    ],
)
def test_a_driver_that_cannot_be_used_is_named(host, fault, words):
    host.set(driver(gpu(0)) | fault)
    assert words in refusal(host)


def test_a_port_in_use_is_named(host):
    host.set(driver(gpu(0)))
    with socket.create_server(("127.0.0.1", host.port)):
        assert f"cannot listen on 127.0.0.1:{host.port}" in refusal(host)


def test_health_fails_only_when_a_restart_could_help_and_sigterm_ends_it_cleanly(host):
    host.start(gpu(0, gpm=1, gpm_percent=50), gpu(1))
    assert host.get("/other").status_code == 404

    host.set({"0.*": "!999", "1.*": "!999"})
    wait_for(lambda: host.get("/healthz").status_code == 503, "ill health")
    host.set({"0.*": "!15", "1.*": "!15"})
    wait_for(lambda: host.get("/healthz").ok, "health, though every GPU is lost")

    host.agent.process.send_signal(signal.SIGTERM)
    assert host.agent.process.wait(60) == 0
    assert host.agent.log.read_text().endswith("shut down with 0 objects not freed\n")
    assert "Traceback" not in host.agent.log.read_text()


def test_a_gpu_that_blocks_holds_up_neither_the_others_nor_the_exit(host):
    host.start(gpu(0), gpu(1), pods=[pod("a", gpu_uuid(0))])
    host.until(lambda now: now.by("gpu_activity_ratio", "gpu", "workload_pod"), {"0/a": 0.4, "1/": 0.4})

    host.set({"0.*": "block", "0.xid0": 119, "1.utilization": 70})
    host.until(lambda now: now.by("gpu_last_xid", "workload_pod"), {"a": 119})
    scrape = host.until(lambda now: now.by("gpu_activity_ratio", "gpu"), {"1": 0.7})
    assert (scrape.names(gpu=0), scrape.one("gpu_up", workload_pod="a")) == ({"up", "last_xid"}, 0)
    assert host.get("/healthz").ok

    host.agent.process.send_signal(signal.SIGINT)
    assert host.agent.process.wait(60) == 0
    assert "without shutting NVML down" in host.agent.log.read_text()
