"""One pod's engine, for a caller that brings its own requests and its own clock."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from warmline.core.token_load import Histogram
from warmline.sim.llm import kernel, layout
from warmline.sim.llm.model import EngineModel, Objectives

EventKind = Literal["first_token", "finished", "failed"]
_KINDS: tuple[EventKind, ...] = ("first_token", "finished", "failed")
_NO_OBJECTIVES = Objectives()


class Event(NamedTuple):
    kind: EventKind
    request: int
    time_s: float


@dataclass(frozen=True, slots=True)
class Metrics:
    """What vLLM would show. Counters and histograms are since the start."""

    prompt_tokens: int
    output_tokens: int
    # Clients that gave up, and requests too long for the cache. vLLM counts neither.
    failures: int
    preemptions: int
    steps: int
    # A GPU's figure, which vLLM does not have.
    busy_s: float
    running: int
    waiting: int
    kv_cache_share: float
    # These two, and the histograms from `per_output_token` on, are of finished requests.
    finished_prompt_tokens: int
    finished_output_tokens: int
    first_token: Histogram
    token_gap: Histogram
    per_output_token: Histogram
    end_to_end: Histogram
    queue: Histogram
    prefill: Histogram
    decode: Histogram
    inference: Histogram


class Engine:
    """Its clock starts at 0. It is not safe to share between threads."""

    def __init__(self, model: EngineModel, objectives: Objectives = _NO_OBJECTIVES) -> None:
        self.now_s = 0.0
        self._pod = np.zeros(1, layout.ENGINE)[0]
        self._pod["time_factor"] = 1.0
        self._queue = np.zeros(16, layout.REQUEST)
        self._running = np.zeros(model.max_running, layout.REQUEST)
        self._metrics = np.zeros(layout.METRICS_SHAPE)
        self._common = layout.new_common(model, objectives)
        self._shared = self._common.shared[0]
        self._events: list[Event] = []
        self._make_room()

    @property
    def next_step_end_s(self) -> float | None:
        """No event comes before this. None if the engine is empty; `now_s` if its next step has yet to start."""
        return float(self._pod["clock_s"]) if self._shared["arrived"] > self._shared["left"] else None

    @property
    def misses(self) -> tuple[int, ...]:
        """The exact results of the requests that have ended, in the order of `Objectives`."""
        return tuple(self._shared["scored_misses"].tolist())

    def submit(self, prompt_tokens: int, output_tokens: int, prefix: int = 0) -> int:
        """A request arrives at `now_s`. Returns its number."""
        if min(prompt_tokens, output_tokens) < 1:
            raise ValueError("a request has at least one prompt token and one output token")
        number = int(self._shared["arrived"])
        while not kernel.submit(
            self._pod, self._queue, self._metrics, self._common, self.now_s, (prompt_tokens, output_tokens, prefix)
        ):
            self._make_room()
        self._collect_events()
        return number

    def advance(self, until_s: float) -> list[Event]:
        """Returns what has happened since the last call. The clock never goes back."""
        self.now_s = max(self.now_s, float(until_s))
        kernel.advance(self._pod, self._queue, self._running, self._metrics, self._common, self.now_s)
        self._collect_events()
        events, self._events = self._events, []
        return events

    def metrics(self) -> Metrics:
        scraped = np.empty(layout.METRICS_SHAPE)
        kernel.scrape(self._metrics[None], self.now_s, scraped)
        counts, *rows = scraped.tolist()
        return Metrics(
            int(counts[layout.PROMPT_TOKENS]),
            int(counts[layout.OUTPUT_TOKENS]),
            int(counts[layout.FAILURES]),
            int(counts[layout.PREEMPTIONS]),
            int(counts[layout.STEPS]),
            counts[layout.BUSY_S],
            int(counts[layout.RUNNING]),
            int(counts[layout.WAITING]),
            counts[layout.KV_SHARE],
            int(counts[layout.FINISHED_PROMPT_TOKENS]),
            int(counts[layout.FINISHED_OUTPUT_TOKENS]),
            *(
                Histogram(row[layout.COUNT], row[layout.SUM_S], bounds_s, tuple(row[: len(bounds_s)]))
                for row, bounds_s in zip(rows, layout.BOUNDS_S[1:], strict=True)
            ),
        )

    def _make_room(self) -> None:
        self._queue = layout.doubled(self._queue)
        # Two for each request inside, and one for a request that is refused.
        self._common = self._common._replace(events=np.zeros(2 * len(self._queue) + 1, layout.EVENT))

    def _collect_events(self) -> None:
        new = self._common.events[: self._shared["event_count"]].tolist()
        self._events += [Event(_KINDS[kind], number, time_s) for time_s, kind, number in new]
        self._shared["event_count"] = 0
