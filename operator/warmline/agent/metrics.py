"""The agent's series. They are built at scrape time, so those of a pod or a MIG instance go when it does."""

import time
from collections.abc import Iterator, Mapping, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from warmline import __version__
from warmline.agent.holders import Holder, without_share
from warmline.agent.pod_resources import Kubelet
from warmline.agent.readings import Reading, Usage
from warmline.agent.sampler import Sampler
from warmline.agent.xids import latest_xid

# Name, without the `warmline_agent_gpu_` prefix, and help.
GPU_GAUGES = {
    "up": "1 if the GPU answers. 0 if it is lost, fails every call or hangs.",
    "info": "Always 1. Activity comes from gpm or utilization, or the label is empty. Labels: model, activity_source.",
    "activity_ratio": (
        "The share of the activity window with work running. It starts again when the GPU gets a new pod."
    ),
    "memory_used_bytes": "GPU memory in use. Only old drivers include their own reserve.",
    "memory_total_bytes": "The GPU's total memory.",
    "clock_hertz": "The present speed of the sm or memory clock. Labels: clock.",
    "power_watts": "The whole board's power draw.",
    "power_limit_watts": "The power limit in force.",
    "throttled": (
        "1 for power_cap, hardware_slowdown, software_thermal, hardware_thermal or power_brake. Labels: reason."
    ),
    "last_xid": "The code of the latest XID error, for an hour or until the agent restarts.",
}
# The same, without the `warmline_agent_` prefix.
AGENT_METRICS = {
    "build_info": "Always 1. Labels: version, driver_version.",
    "nvml_errors_total": (
        "Failed calls to NVML, except unsupported ones. Each kind is logged once. Labels: gpu, reading."
    ),
    "kubelet_requests_total": "Requests to the kubelet, by success or error. Labels: result.",
    "kubelet_up": "1 if the kubelet answered the latest request.",
    "unmatched_devices": "Devices that pods hold and that match no GPU. If it is above 0 on a MIG node, set agent.mig.",
}
_NOBODY = Holder("", "", "", shared=False)

Point = tuple[str, Mapping[str, str], float | None]


def _named(name: str) -> tuple[str, str]:
    return f"warmline_agent_{name}", AGENT_METRICS[name]


class AgentMetrics(Collector):
    def __init__(self, samplers: Sequence[Sampler], kubelet: Kubelet, driver_version: str) -> None:
        self._samplers = samplers
        self._kubelet = kubelet
        self._driver_version = driver_version

    def collect(self) -> Iterator[Metric]:
        gauges = {name: GaugeMetricFamily(f"warmline_agent_gpu_{name}", text) for name, text in GPU_GAUGES.items()}
        for sampler in self._samplers:
            for name, labels, value in _points(sampler):
                if value is not None:
                    gauges[name].add_sample(gauges[name].name, dict(labels), value)
        yield from gauges.values()
        yield from self._own_metrics()

    def _own_metrics(self) -> Iterator[Metric]:
        build = GaugeMetricFamily(*_named("build_info"), labels=["version", "driver_version"])
        build.add_metric([__version__, self._driver_version], 1)
        yield build

        errors = CounterMetricFamily(
            *_named("nvml_errors_total"),
            labels=["gpu", "reading"],
        )
        for sampler in self._samplers:
            # Copied first, since other threads add to them.
            counts = dict(sampler.gpu.calls.errors) | dict(sampler.xid_watch.calls.errors)
            for reading, count in counts.items():
                errors.add_metric([str(sampler.gpu.index), reading], count)
        yield errors

        requests = CounterMetricFamily(*_named("kubelet_requests_total"), labels=["result"])
        for result, count in self._kubelet.requests.items():
            requests.add_metric([result], count)
        yield requests

        grants = self._kubelet.grants
        yield GaugeMetricFamily(*_named("kubelet_up"), value=grants is not None)
        known = {name for sampler in self._samplers for name in sampler.device_ids()}
        yield GaugeMetricFamily(
            *_named("unmatched_devices"), value=len({without_share(grant.device_id) for grant in grants or ()} - known)
        )


def _points(sampler: Sampler) -> Iterator[Point]:
    reading, holders = sampler.latest()
    identity, now_s = sampler.gpu.identity, time.monotonic()
    for instance in dict.fromkeys([None, *(device.gpu_instance for device in sampler.gpu.mig_devices)]):
        xid = latest_xid(sampler.xid_watch.xids, instance, now_s)
        points: list[Point] = [
            ("up", {}, reading is not None and reading.state == "answering"),
            ("last_xid", {}, xid.code if xid else None),
            *(_reading_points(reading, instance, identity.model) if reading and identity else ()),
        ]
        for holder in sorted(holders.get(instance) or [_NOBODY]):
            labels = {
                "gpu": str(sampler.gpu.index),
                "uuid": identity.uuid if identity else "",
                "gpu_instance": "" if instance is None else str(instance),
                # Not `namespace` and `pod`, which a scrape would rename for the agent's own.
                "workload_namespace": holder.namespace,
                "workload_pod": holder.pod,
                "workload_container": holder.container,
                "shared": str(holder.shared).lower(),
            }
            yield from ((name, labels | dict(more), value) for name, more, value in points)


def _reading_points(reading: Reading, instance: int | None, model: str) -> Iterator[Point]:
    usage = reading.usage.get(instance, Usage())
    yield "info", {"model": model, "activity_source": usage.activity_source or ""}, 1
    yield "activity_ratio", {}, usage.activity_ratio
    yield "memory_used_bytes", {}, usage.memory_used_bytes
    yield "memory_total_bytes", {}, usage.memory_total_bytes
    # An instance runs at its GPU's clocks. Power is left to the GPU, where a sum counts it once.
    yield from (("clock_hertz", {"clock": clock}, hertz) for clock, hertz in reading.clocks_hertz.items())
    yield from (("throttled", {"reason": reason}, active) for reason, active in reading.throttled.items())
    if instance is None:
        yield "power_watts", {}, reading.power_watts
        yield "power_limit_watts", {}, reading.power_limit_watts
