"""What the agent exports, through the real bindings, of GPUs that a stand-in library describes."""

import re
from pathlib import Path

from e2e.integration.agent.host import pod
from e2e.testbed.nvml import library
from e2e.testbed.nvml.library import GIB, gpu, gpu_uuid, mig_gpu, mig_uuid

LOST, NO_PERMISSION, UNKNOWN = "!15", "!4", "!999"
MEMORY, POWER = {"memory_used_bytes", "memory_total_bytes"}, {"power_watts", "power_limit_watts"}
ALL = {"up", "info", "activity_ratio", "clock_hertz", "throttled"} | MEMORY | POWER
BITS = {"power_cap": 4, "hardware_slowdown": 8, "software_thermal": 32, "hardware_thermal": 64, "power_brake": 128}


def test_each_reading_is_exported_in_base_units_and_documented(host):
    host.start(gpu(0, xid0=63), gpu(1, power_mw=UNKNOWN))
    scrape = host.until(lambda now: (now.names(gpu=0), now.one("gpu_up", gpu=1)), (ALL | {"last_xid"}, 1))

    assert scrape.one("gpu_activity_ratio", gpu=0, uuid=gpu_uuid(0), gpu_instance="", workload_pod="") == 0.4
    assert [scrape.one(f"gpu_memory_{name}_bytes", gpu=0) for name in ("used", "total")] == [30 * GIB, 80 * GIB]
    assert scrape.by("gpu_clock_hertz", "clock", gpu=0) == {"sm": 1.41e9, "memory": 1.593e9}
    assert (scrape.one("gpu_power_watts", gpu=0), scrape.one("gpu_power_limit_watts", gpu=0)) == (250.5, 400)
    assert scrape.by("gpu_info", "model", "activity_source", gpu=0) == {"Stand-in GPU/utilization": 1}
    assert scrape.by("build_info", "driver_version") == {"570.86.15": 1}

    page = (Path(__file__).parents[3] / "docs/reference/metrics.md").read_text()
    rows = dict(re.findall(r"^\| `(warmline_agent_\w+)` \|(.*?)\|", page, re.MULTILINE))
    common = set(next(each.labels for each in scrape.samples if each.name == "warmline_agent_gpu_up"))
    exported = {
        each.name: set(each.labels) - (common if "_gpu_" in each.name else set())
        for each in scrape.samples
        if not each.name.startswith("process_")
    }
    assert {name: set(re.findall(r"`(\w+)`", labels)) for name, labels in rows.items()} == exported
    assert all(f"| `{label}` |" in page for label in common)


def test_each_throttle_reason_has_its_bit_and_idling_is_none(host):
    host.start(*(gpu(index, throttle=bit) for index, bit in enumerate([*BITS.values(), 1 | 2 | 16 | 256])))
    scrape = host.until(lambda now: len(now.by("gpu_throttled", "gpu", "reason")), 30)
    active = {key for key, value in scrape.by("gpu_throttled", "gpu", "reason").items() if value}
    assert active == {f"{index}/{reason}" for index, reason in enumerate(BITS)}


def test_gpm_is_preferred_and_utilisation_stands_in_while_it_fails(host):
    def activity(scrape):
        return scrape.by("gpu_info", "activity_source"), scrape.one("gpu_activity_ratio")

    host.start(gpu(0, gpm=1, gpm_percent=87.5))
    by_gpm = ({"gpm": 1}, 0.875)
    assert host.until(activity, by_gpm).by("nvml_errors_total", "reading") == {}
    for fault in ({"0.gpm_sample": NO_PERMISSION}, {"0.gpm_percent": UNKNOWN}, {"0.gpm_percent": "nan"}):
        host.set(fault)
        host.until(activity, ({"utilization": 1}, 0.4))
        host.set({"0.gpm_sample": None, "0.gpm_percent": 87.5})
        host.until(activity, by_gpm)


def test_a_reading_that_is_unsupported_fails_or_is_absurd_leaves_out_only_itself(host):
    faults = [
        ({"utilization": None}, {"activity_ratio"}),
        ({"utilization": 2**32 - 1}, {"activity_ratio"}),
        ({"total_bytes": NO_PERMISSION}, MEMORY),
        ({"power_mw": UNKNOWN}, {"power_watts"}),
        ({"throttle": None}, {"throttled"}),
        ({"sm_mhz": None, "memory_mhz": None}, {"clock_hertz"}),
        ({"events": None, "model": None, "minor": None, "gpm": UNKNOWN}, set()),
    ]
    host.start(*(gpu(index, **fault) for index, (fault, _) in enumerate(faults)))
    host.until(lambda now: [ALL - now.names(gpu=index) for index in range(len(faults))], [gone for _, gone in faults])
    scrape = host.until(lambda now: now.one("nvml_errors_total", gpu=3) >= 3)

    assert set(scrape.by("gpu_up", "gpu").values()) == {1}
    assert set(scrape.by("nvml_errors_total", "gpu", "reading")) == {"2/memory", "3/power", "6/gpm"}
    assert host.agent.log.read_text().count("GPU 3: cannot read power") == 1


def test_a_lost_gpu_keeps_its_xid_and_its_pod_and_the_others_their_readings(host):
    host.start(gpu(0), gpu(1), gpu(2, **{"*": LOST}), pods=[pod("a", gpu_uuid(0))])
    host.until(lambda now: now.names(workload_pod="a"), ALL)
    host.set({"0.*": LOST, "0.xid0": 79, "0.xid1": 45})
    wanted = ({"up", "info", "last_xid"}, ALL, True)
    scrape = host.until(
        lambda now: (now.names(gpu=0), now.names(gpu=1), "XID 45" in host.agent.log.read_text()), wanted
    )

    assert scrape.by("gpu_up", "gpu", "workload_pod") == {"0/a": 0, "1/": 1, "2/": 0}
    assert host.scrape().by("gpu_last_xid", "uuid", "workload_pod") == {f"{gpu_uuid(0)}/a": 79}

    host.set({"0.*": None, "2.*": None})
    host.until(lambda now: now.by("gpu_activity_ratio", "gpu"), {"0": 0.4, "1": 0.4, "2": 0.4})


def test_mig_instances_have_their_own_activity_and_memory_and_their_gpus_clocks(host):
    pending = gpu(2, mig=0, mig_pending=1)
    # The second is an A100: it has MIG and no GPM, and may report a utilisation of zero.
    gpus = mig_gpu(0, [1, 5], gpm_percent1=90, gpm_percent5=10, throttle=4), mig_gpu(1, [2], gpm=0, utilization=0)
    host.start(*gpus, pending, pods=[pod("a", mig_uuid(0, 1), resource="nvidia.com/mig-1g.10gb")])

    def activity(scrape):
        return scrape.by("gpu_activity_ratio", "gpu", "gpu_instance", "workload_pod")

    host.until(lambda now: now.one("gpu_up", gpu=1, gpu_instance=2), 1)
    scrape = host.until(activity, {"0/1/": 0.9, "0/5/a": 0.1, "2//": 0.4})
    assert scrape.by("gpu_memory_used_bytes", "gpu_instance", gpu=0) == {"": 30 * GIB, "1": GIB, "5": 5 * GIB}
    assert scrape.names(workload_pod="a", uuid=gpu_uuid(0)) == ALL - POWER
    assert scrape.one("gpu_throttled", workload_pod="a", reason="power_cap") == 1
    assert scrape.names(gpu=1, gpu_instance=2) == ALL - POWER - {"activity_ratio"}
    assert scrape.by("nvml_errors_total", "reading") == {}

    host.set({"0.xid0": "94 5"})
    host.until(lambda now: now.by("gpu_last_xid", "gpu_instance"), {"5": 94})
    host.set({"0.xid1": 74})
    host.until(lambda now: now.by("gpu_last_xid", "gpu_instance"), {"": 74, "1": 74, "5": 74})

    host.set({"0/0.uuid": None, "0/1.uuid": mig_uuid(0, 6), "0/1.gpu_instance": 3, "0.gpm_percent3": 30})
    host.until(activity, {"0/3/": 0.3, "2//": 0.4})
    host.agent.stop()
    assert "shut down with 0 objects not freed" in host.agent.log.read_text()


def test_an_old_driver_is_read_through_its_older_calls(host, tmp_path):
    host.library_dir = library.build(tmp_path, old_driver=True).parent
    host.start(gpu(0, throttle=8))
    scrape = host.until(lambda now: now.names(), ALL)
    assert scrape.one("gpu_throttled", reason="hardware_slowdown") == 1
    assert scrape.one("gpu_memory_used_bytes") == 31 * GIB
    assert scrape.by("nvml_errors_total", "reading") == {}
