"""For a server that reports only latency: splits it into queue time and compute time, which the later steps need."""

from dataclasses import replace

from warmline.core.observation import Observation, Pod

# Mean latency up to this share of the SLO counts as compute time, and the rest as queue time. So only a wait that
# threatens the SLO is a queue. A model that has become slower looks like a queue only briefly, as more replicas soon
# leave each with too few requests.
_WORK_SHARE_OF_SLO = 0.4


def with_waits(observation: Observation, slo_s: float, least_latency_s: float) -> Observation:
    """`least_latency_s` is the shortest mean that has been measured, or 0."""
    longest_s = max(_WORK_SHARE_OF_SLO * slo_s, least_latency_s)
    return replace(observation, pods=tuple(_with_wait(pod, longest_s) for pod in observation.pods))


def _with_wait(pod: Pod, longest_work_s: float) -> Pod:
    if (load := pod.load) is None or not load.is_plausible:
        return pod
    work_s, pending = min(load.mean_latency_s, longest_work_s), load.pending
    if load.in_flight is not None:
        # By Little's law, and one more for a request that outlasts the sample.
        running = load.requests / load.duration_s * longest_work_s + 1
        pending = (pending or 0.0) + max(0.0, load.in_flight - running)
    queue_s = load.mean_latency_s - work_s
    load = replace(load, batches=load.requests, mean_queue_s=queue_s, mean_compute_s=work_s, pending=pending)
    return replace(pod, load=load)
