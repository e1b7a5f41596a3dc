"""What a server's counters add up to over many samples: its mean times, and how those vary between scrapes."""

from collections.abc import Iterable
from typing import NamedTuple

from warmline.core.observation import PodLoad


class Means(NamedTuple):
    """Sums over pods' samples, so that two can be added and an old one can be given less weight."""

    duration_s: float = 0.0
    requests: float = 0.0
    items: float = 0.0
    batches: float = 0.0
    # Over the requests.
    queue_s: float = 0.0
    compute_s: float = 0.0
    overhead_s: float = 0.0
    queue_squares: float = 0.0
    # The samples in which a batch ended. The rest are over those, each weighted by its batches. A sample's rate is
    # its arrivals in items a second, and its time is its mean compute time.
    samples: float = 0.0
    rate: float = 0.0
    rate_squares: float = 0.0
    time: float = 0.0
    time_squares: float = 0.0
    rate_by_time: float = 0.0
    rate_by_batch: float = 0.0

    @property
    def has_served(self) -> bool:
        return min(self.requests, self.items, self.batches, self.compute_s, self.duration_s) > 1e-9

    @property
    def items_per_s(self) -> float:
        return self.items / self.duration_s

    @property
    def items_per_batch(self) -> float:
        return max(1.0, self.items / self.batches)

    @property
    def mean_queue_s(self) -> float:
        return self.queue_s / self.requests

    @property
    def mean_compute_s(self) -> float:
        return self.compute_s / self.requests

    @property
    def busy_instances(self) -> float:
        return self.time / self.duration_s

    @property
    def queue_variance(self) -> float:
        """The variance of one request's wait, if waits were independent."""
        return max(0.0, self.queue_squares - self.queue_s * self.mean_queue_s) / max(1.0, self.samples - 1)

    def covariances(self) -> tuple[float, float, float, float]:
        """Between samples: of the rate with itself, with the time and with the batch size, and the time with itself."""
        rate, time = self.rate / self.batches, self.time / self.batches
        return (
            self.rate_squares / self.batches - rate * rate,
            self.rate_by_time / self.batches - rate * time,
            self.rate_by_batch / self.batches - rate * self.items / self.batches,
            self.time_squares / self.batches - time * time,
        )

    @property
    def dispersion(self) -> float:
        """The variance of the requests in a sample, over their mean."""
        per_request = self.items / self.requests
        return self.covariances()[0] * self.duration_s / max(1.0, self.samples) / (self.items_per_s * per_request)

    @property
    def compute_spread(self) -> float:
        """The variance of a batch's time over its squared mean, without the part that the load explains."""
        if self.samples <= 2:
            return 0.0
        of_rate, with_time, _, of_time = self.covariances()
        explained = with_time**2 / of_rate if of_rate > 1e-12 else 0.0
        return max(0.0, of_time - explained) * self.batches / max(1.0, self.samples - 2) / self.mean_compute_s**2

    def scaled(self, weight: float) -> "Means":
        return Means(*[value * weight for value in self])

    def slowed(self, factor: float) -> "Means":
        """What a server this many times slower would show, under as many times less load."""
        return Means(*[value * factor**power for value, power in zip(self, _POWERS_OF_TIME, strict=True)])


_POWERS_OF_TIME = Means(1, 0, 0, 0, 1, 1, 1, 2, 0, -1, -2, 1, 2, 0, -1)


def means_of(load: PodLoad, offset: float = 1.0) -> Means:
    """`offset` is how many times slower this pod always is than the others. It is left out of the variances."""
    requests, batches, time_s, queue_s = load.requests, load.batches, load.mean_compute_s, load.mean_queue_s
    if min(requests, batches) <= 0:
        # An idle sample counts, or the load would read too high. A server of tokens counts no batches.
        return Means(load.duration_s, requests, load.items) if load.tokens else Means(load.duration_s)
    rate = load.arrivals_per_s * load.items / requests
    return Means(
        load.duration_s,
        requests,
        load.items,
        batches,
        requests * queue_s,
        requests * time_s,
        requests * max(0.0, load.mean_latency_s - queue_s - time_s),
        requests * queue_s**2,
        1.0,
        batches * rate,
        batches * rate**2,
        batches * time_s / offset,
        batches * (time_s / offset) ** 2,
        batches * rate * time_s / offset,
        rate * load.items,
    )


def added(all_means: Iterable[Means]) -> Means:
    return Means(*map(sum, zip(*all_means, strict=True)))
