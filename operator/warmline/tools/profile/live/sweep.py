"""Sends a running model one batch at a time, and reads what each did to the server's counters."""

import random
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from warmline.tools.serving.client import Tensors, Triton
from warmline.tools.serving.endpoint import RefusedError, ServingError
from warmline.tools.serving.model import ServedModel
from warmline.tools.serving.statistics import Counters, SeveralServersError, read_counters

_MAX_WARM_UP_ROUNDS = 12
_WARM_UP_SHARE = 0.25
# A round that is this much quicker than the one before shows that the model is still warming up.
_STILL_WARMING = 0.9
# Triton counts a request just after answering it.
_COUNTING_WAITS_S = (0, 0.001, 0.004, 0.02, 0.1, 0.4, 1.5)


@dataclass(frozen=True, slots=True)
class Sample:
    round: int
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


@dataclass
class Sweep:
    sizes: list[int]
    samples: list[Sample] = field(default_factory=list)
    rounds: int = 0
    # The least size that the server would not take, and its words.
    refusal: tuple[int, str] | None = None


def rounds_of(sizes: Sequence[int]) -> Iterator[list[int]]:
    """Shuffled, so that no size always follows another; and then in reverse, so that drift falls on all alike."""
    shuffler = random.Random(0)
    while True:
        order = shuffler.sample(sizes, len(sizes))
        yield order
        yield order[::-1]


class Sweeper:
    def __init__(
        self,
        triton: Triton,
        model: ServedModel,
        request_of: Callable[[int], Tensors],
        progress: Callable[[str], None],
    ) -> None:
        self._triton, self._model, self._request_of, self._progress = triton, model, request_of, progress
        self._latest = self._read()

    def run(self, sizes: Sequence[int], repeats: int, max_duration_s: float) -> Sweep:
        started_s = time.monotonic()
        sweep = Sweep(sorted(sizes))
        self._warm_up(sweep, started_s + max_duration_s * _WARM_UP_SHARE, started_s + max_duration_s)
        for number, order in zip(range(repeats), rounds_of(sweep.sizes), strict=False):
            self._progress(f"Round {number + 1} of {repeats}")
            for size in order:
                if time.monotonic() > started_s + max_duration_s:
                    # Whole rounds only, or some sizes would have met conditions that others did not.
                    del sweep.samples[number * len(order) :]
                    return sweep
                sweep.samples.append(self._measure(number, size))
            sweep.rounds += 1
        return sweep

    def _warm_up(self, sweep: Sweep, enough_s: float, deadline_s: float) -> None:
        """A new size is slow at first, on each instance: kernels are chosen, and memory is taken."""
        models = self._model.steps or (self._model,)
        instances = max(sum(g.count * max(len(g.gpus), 1) for g in each.config.instance_group) for each in models)
        earlier_ns = None
        for number in range(_MAX_WARM_UP_ROUNDS):
            self._progress("Warming up")
            busy_ns = 0
            for size in tuple(sweep.sizes):
                for _ in range(min(max(instances, 1), 8)):
                    if time.monotonic() > (enough_s if number else deadline_s):
                        return
                    if size in sweep.sizes:
                        busy_ns += self._try(sweep, size)
            if earlier_ns is not None and busy_ns >= _STILL_WARMING * earlier_ns:
                return
            earlier_ns = busy_ns

    def _try(self, sweep: Sweep, size: int) -> int:
        try:
            return self._measure(-1, size).gained.batch_ns.total()
        except RefusedError as error:
            if size == sweep.sizes[0]:
                raise
            # Too large for the GPU's memory, or for a limit on a request.
            sweep.sizes, sweep.refusal = [each for each in sweep.sizes if each < size], (size, str(error))
            return 0

    def _measure(self, number: int, size: int) -> Sample:
        request, before = self._request_of(size), self._latest
        client_s = self._triton.infer(self._model.name, self._model.version, request).latency_s
        for wait_s in _COUNTING_WAITS_S:
            time.sleep(wait_s)
            self._latest = self._read()
            gained, *steps = (now.since(then) for now, then in zip(self._latest, before, strict=True))
            if gained.requests and (gained.batches or gained.cache_hits):
                names = (step.name for step in self._model.steps)
                return Sample(number, size, client_s, gained, dict(zip(names, steps, strict=True)))
        if self._latest[0].requests and not self._latest[0].batches:
            raise ServingError("the model's backend reports no batches in its statistics; use perf_analyzer")
        raise SeveralServersError

    def _read(self) -> list[Counters]:
        # The whole comes first: once it has counted a request, so have its steps.
        return [read_counters(self._triton, each) for each in (self._model, *self._model.steps)]
