"""The arrays that the compiled loop works on."""

from typing import Any, NamedTuple

import numpy as np

from warmline.sim.trace import Floats


def _record(floats: str, integers: str) -> np.dtype[np.void]:
    return np.dtype([(name, "f8") for name in floats.split()] + [(name, "i8") for name in integers.split()], align=True)


# One record for the whole fleet: its settings, then its totals.
FLEET = _record(
    "concurrent_slowdown max_queue_delay_s timeout_s scrape_interval_s slo_s bins_per_s scored_from_s "
    "gap_s gap_share "
    "new_pod_time_factor miss_s client_timeout_s gateway_timeout_s think_s last_send_s invalid_per_request "
    "step_start_s admitted_times_s left_times_s total_latency_s",
    "max_queue_size least_preferred drops pads_inputs balancing max_in_flight is_closed_loop has_queue_policy "
    "stretches_used inputs_used ends_logged turns "
    "arrived admitted left completed timed_out refused batches misses scored scored_misses longest_queue",
)
POD = _record(
    "next_event_s ready_s dispatch_s wake_s scrape_s free_s last_end_s queue_s compute_s busy_s "
    "time_factor new_until_s",
    "head tail offered in_flight requests failures cancellations batches scrape_count summary_period",
)
RUNNING_BATCH = _record("end_s free_s took_s queue_s", "size")
# By the count of requests: how long a batch of that many takes, and the largest preferred size within it.
BATCH_SIZE = _record("took_s", "preferred")
DROPS_NEVER, DROPS_LATE, DROPS_EARLY = range(3)
RANDOM, ROUND_ROBIN, LEAST_REQUESTS = range(3)

# The columns of a scrape. A Triton shows all but the last two, which are a GPU's and a gateway's.
TIME_S, REQUESTS, FAILURES, CANCELLATIONS, INVALID, BATCHES = range(6)
LATENCY_S, QUEUE_S, COMPUTE_S, PENDING, BUSY_S, OFFERED = range(6, 12)
# With summaries, a column follows for each quantile. It holds a latency bin, or -1 for none.
FIRST_QUANTILE = 12

# Latencies are counted in even bins up to twice the SLO, and in sixteen for each doubling beyond.
LINEAR_BINS = 256
LATENCY_BINS = LINEAR_BINS + 16 * 12
SUMMARY_WINDOW_S = 60.0
SUMMARY_PARTS = 5


class Arrays(NamedTuple):
    """The first seven have a row for each pod. An array that the fleet has no use for is empty."""

    pods: Any
    running: Any
    # When each waiting request reached the pod.
    queues: Any
    # When its client sent it. Without a gateway that queues, this is the same array.
    sent: Any
    scrapes: Any
    summaries: Any
    # The latency bin of each request of a running batch, which joins the summary when the batch ends.
    running_bins: Any
    latencies: Any
    sizes: Any
    # A random factor for each batch's time.
    stretches: Any
    # A random size for each request's input.
    inputs: Any
    quantiles: Any
    # For a fleet of one: the time of each answer, or infinity for none.
    ends_s: Any


def latency_bin_middles_s(slo_s: float) -> Floats:
    bins = np.arange(LATENCY_BINS) + 0.5
    return 2 * slo_s * np.where(bins < LINEAR_BINS, bins / LINEAR_BINS, 2 ** ((bins - LINEAR_BINS) / 16))
