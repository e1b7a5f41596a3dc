"""Sends an idle Triton model one batch at a time, and reads what each did to the server's counters."""

import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from warmline.tools.profile.flags import LiveFlags
from warmline.tools.profile.format import Breakdown, Point, Stages
from warmline.tools.serving.client import Triton
from warmline.tools.serving.endpoint import RefusedError, ServingError
from warmline.tools.serving.feed import Feed
from warmline.tools.serving.model import ServedModel
from warmline.tools.serving.statistics import STAGES, Counters, SeveralServersError, read_counters

_MAX_WARM_UP_ROUNDS = 12
_WARM_UP_SHARE = 0.25
# A round that is this much quicker than the one before shows that the model is still warming up.
_STILL_WARMING = 0.9
# Triton counts a request just after answering it.
_COUNTING_WAITS_S = (0, 0.001, 0.004, 0.02, 0.1, 0.4, 1.5)
# Past this, the first and second halves of a sweep are said to disagree.
_MAX_DRIFT = 0.1
_MIN_ALONE = 3
_MIN_FOREIGN = 10


@dataclass(frozen=True, slots=True)
class Sample:
    batch_size: int
    client_s: float
    # What the counters gained, from other clients too.
    gained: Counters
    steps: Mapping[str, Counters]

    @property
    def is_alone(self) -> bool:
        return self.gained.requests == 1 and self.gained.batches.keys() <= {self.batch_size}

    @property
    def hit_cache(self) -> bool:
        return any(each.cache_hits for each in (self.gained, *self.steps.values()))


def rounds_of(sizes: Sequence[int]) -> Iterator[list[int]]:
    """Shuffled, so that no size always follows another; and then in reverse, so that drift falls on all alike."""
    shuffler = random.Random(0)
    while True:
        order = shuffler.sample(sizes, len(sizes))
        yield order
        yield order[::-1]


class Sweep:
    def __init__(self, triton: Triton, model: ServedModel, feed: Feed, flags: LiveFlags, sizes: list[int]) -> None:
        self._triton, self._model, self._feed, self._flags, self._sizes = triton, model, feed, flags, sizes
        self.samples: list[Sample] = []
        self.rounds = 0
        # The least size that the server would not take, and its words.
        self.refusal: tuple[int, str] | None = None
        self._latest = self._read()

    def run(self, enough_s: float) -> None:
        """It ends after `enough_s`, but the first round may take until --max-duration."""
        started_s, flags = time.monotonic(), self._flags
        self._warm_up(started_s + enough_s * _WARM_UP_SHARE, started_s + flags.max_duration_s)
        for number, order in zip(range(flags.repeats), rounds_of(self._sizes), strict=False):
            flags.progress(f"Round {number + 1} of {flags.repeats}")
            for size in order:
                if time.monotonic() > started_s + (enough_s if number else flags.max_duration_s):
                    # Whole rounds only, or some sizes would have met conditions that others did not.
                    del self.samples[number * len(order) :]
                    return
                self.samples.append(self._measure(size))
            self.rounds += 1

    def _warm_up(self, enough_s: float, deadline_s: float) -> None:
        """A new size is slow at first, on each instance: kernels are chosen, and memory is taken."""
        models = self._model.steps or (self._model,)
        instances = max(sum(g.count * max(len(g.gpus), 1) for g in each.config.instance_group) for each in models)
        earlier_ns = None
        for number in range(_MAX_WARM_UP_ROUNDS):
            self._flags.progress("Warming up")
            busy_ns = 0
            for size in tuple(self._sizes):
                for _ in range(min(max(instances, 1), 8)):
                    if time.monotonic() > (enough_s if number else deadline_s):
                        return
                    if size in self._sizes:
                        busy_ns += self._try(size)
            if earlier_ns is not None and busy_ns >= _STILL_WARMING * earlier_ns:
                return
            earlier_ns = busy_ns

    def _try(self, size: int) -> int:
        try:
            return self._measure(size).gained.batch_ns.total()
        except RefusedError as error:
            if size == self._sizes[0]:
                raise
            # Too large for the GPU's memory, or for a limit on a request.
            self._sizes, self.refusal = [each for each in self._sizes if each < size], (size, str(error))
            return 0

    def _measure(self, size: int) -> Sample:
        request, before = self._feed.request_of(size), self._latest
        client_s = self._triton.infer(self._model.name, self._model.version, request).latency_s
        for wait_s in _COUNTING_WAITS_S:
            time.sleep(wait_s)
            self._latest = self._read()
            gained, *steps = (now.since(then) for now, then in zip(self._latest, before, strict=True))
            if gained.requests and (gained.batches or gained.cache_hits):
                names = (step.name for step in self._model.steps)
                return Sample(size, client_s, gained, dict(zip(names, steps, strict=True)))
        if self._latest[0].requests and not self._latest[0].batches:
            raise ServingError("the model's backend reports no batches in its statistics; use perf_analyzer")
        raise SeveralServersError

    def _read(self) -> list[Counters]:
        # The whole comes first: once it has counted a request, so have its steps.
        return [read_counters(self._triton, each) for each in (self._model, *self._model.steps)]


def usable(samples: Sequence[Sample]) -> list[Sample]:
    """Without the cache's answers; and at each size, without those that met other traffic, if enough are left."""
    missed = [each for each in samples if not each.hit_cache or not each.is_alone]
    alone = Counter(each.batch_size for each in missed if each.is_alone)
    return [each for each in missed if each.is_alone or alone[each.batch_size] < _MIN_ALONE]


def points_of(samples: Sequence[Sample]) -> list[Point]:
    """By the size that ran, which is larger than the size sent if the batcher added others' requests."""
    points = [
        Point(batch_size=size, latency_s=max(sample.gained.batch_ns[size] / count / 1e9, 1e-9))
        for sample in samples
        for size, count in sample.gained.batches.items()
        if size >= 1
    ]
    # A size that other clients caused only now and then would put its noise in the table.
    counts = Counter(each.batch_size for each in points)
    enough = {sample.batch_size for sample in samples} | {size for size in counts if counts[size] >= _MIN_FOREIGN}
    return [each for each in points if each.batch_size in enough] or points


def breakdowns_of(samples: Sequence[Sample], *, with_network: bool) -> tuple[Breakdown, ...]:
    breakdowns = []
    for size in sorted({each.batch_size for each in samples}):
        same = [each for each in samples if each.batch_size == size]
        requests = sum(each.gained.requests for each in same)
        is_alone = all(each.is_alone for each in same)
        client_s = fmean(each.client_s for each in same) if with_network and is_alone else None
        steps = {name: _stages([each.steps[name] for each in same], requests) for name in same[0].steps}
        whole = _stages([each.gained for each in same], requests, client_s, sum(s.queue_s or 0 for s in steps.values()))
        load = f"batch {size}" if is_alone else f"batch {size}, with other traffic"
        breakdowns.append(Breakdown(load=load, stages=whole, steps=steps))
    return tuple(breakdowns)


def _stages(gains: Sequence[Counters], requests: int, client_s: float | None = None, more_queue_s: float = 0) -> Stages:
    """Triton adds its steps' work to an ensemble's own, but not their queues."""
    queue_s, input_s, compute_s, output_s, server_s = (
        sum(each.stage_ns[stage] for each in gains) / requests / 1e9 for stage in (*STAGES, "success")
    )
    stages = {"queue_s": queue_s + more_queue_s, "input_s": input_s, "compute_s": compute_s, "output_s": output_s}
    stages["rest_s"] = max(0.0, (server_s if client_s is None else client_s) - sum(stages.values()))
    return Stages(**{name: round(seconds, 9) for name, seconds in stages.items()})


def drift_of(samples: Sequence[Sample]) -> float | None:
    """By what share the later rounds were slower than the earlier ones, if every size agrees that it is much."""
    times_ns = defaultdict(list)
    for sample in samples:
        if sample.is_alone and sample.gained.batch_ns:
            times_ns[sample.batch_size].append(sample.gained.batch_ns.total())
    halves = [(each[: len(each) // 2], each[len(each) // 2 :]) for each in times_ns.values() if len(each) >= 6]
    changes = [median(later) / median(earlier) - 1 for earlier, later in halves]
    is_agreed = bool(changes) and (min(changes) > 0 or max(changes) < 0)
    return median(changes) if is_agreed and abs(median(changes)) > _MAX_DRIFT else None


def slowest_step(samples: Sequence[Sample], instances: dict[str, int]) -> str:
    """The step of an ensemble whose instances were busiest."""
    return max(instances, key=lambda name: sum(each.steps[name].batch_ns.total() for each in samples) / instances[name])


def steps_with_other_callers(samples: Sequence[Sample]) -> list[str]:
    """An ensemble calls each step equally often for every request that the cache does not answer."""
    missed = [each for each in samples if not each.hit_cache]
    return [name for name in samples[0].steps if len({each.steps[name].requests for each in missed}) > 1]
