"""Which pod the agent says holds a GPU. The cluster tier asks a real kubelet."""

import threading

from e2e.integration.agent.host import pod
from e2e.testbed.nvml.library import gpu, gpu_uuid, mig_gpu, mig_uuid


def holders(scrape):
    return set(scrape.by("gpu_activity_ratio", "gpu", "gpu_instance", "workload_pod", "shared"))


def test_pods_are_found_by_each_device_plugins_ids(host):
    pods = [
        pod("two", gpu_uuid(0), gpu_uuid(1)),
        pod("sliced", f"{gpu_uuid(2)}::0", f"{gpu_uuid(2)}::3", resource="nvidia.com/gpu.shared"),
        pod("sliced-too", f"{gpu_uuid(2)}::1", resource="nvidia.com/gpu.shared"),
        pod("gke", "nvidia7"),
        pod("mig", mig_uuid(4, 0)),
        pod("network", "0", resource="example.com/rdma"),
        pod("unknown", gpu_uuid(9)),
        pod("no-gpu"),
    ]
    host.start(gpu(0), gpu(1), gpu(2), gpu(3, minor=7), mig_gpu(4, [1], gpm_percent1=5), pods=pods)
    expected = {"0//two/false", "1//two/false", "2//sliced/true", "2//sliced-too/true", "3//gke/false", "4/1/mig/false"}
    scrape = host.until(holders, expected)
    assert scrape.by("gpu_up", "workload_namespace", "workload_container", workload_pod="gke") == {"shop/server": 1}
    assert scrape.one("unmatched_devices") == 1


def test_a_new_pod_is_not_given_the_last_ones_activity(host):
    host.start(gpu(0, utilization=100), pods=[pod("old", gpu_uuid(0))], flags=["--activity-window=5m"])
    host.until(holders, {"0//old/false"})
    host.set({"0.utilization": 0})
    host.until(lambda now: 0 < now.one("gpu_activity_ratio") < 1)

    host.set_pods([pod("new", gpu_uuid(0))])
    assert host.until(holders, {"0//new/false"}).one("gpu_activity_ratio") == 0


def test_readings_go_on_without_pods_while_the_kubelet_is_away(host):
    kubelet = host.start(gpu(0), pods=[pod("before", gpu_uuid(0))])
    host.until(holders, {"0//before/false"})

    kubelet.stop(None).wait()
    assert host.until(holders, {"0///false"}).one("kubelet_up") == 0
    host.until(lambda now: now.one("kubelet_requests_total", result="error") >= 2)
    assert host.get("/healthz").ok
    assert host.agent.log.read_text().count("not mapped to pods until the kubelet answers") == 1

    host.set_pods([pod("after", gpu_uuid(0))])
    host.start_kubelet()
    assert host.until(holders, {"0//after/false"}).one("kubelet_up") == 1

    host.answer = lambda: b"\xff not a message"
    host.until(holders, {"0///false"})


def test_a_kubelet_that_hangs_is_as_one_that_is_away(host):
    host.start(gpu(0), pods=[pod("before", gpu_uuid(0))])
    host.until(holders, {"0//before/false"})
    released = threading.Event()
    host.answer = lambda: released.wait(120) and b""
    try:
        host.until(holders, {"0///false"})
    finally:
        released.set()
