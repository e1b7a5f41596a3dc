"""Holds a server at rising rates, without a pause, until it falls behind; and then keeps it there."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from warmline.api.duration import format_duration
from warmline.tools.profile.flags import LiveFlags
from warmline.tools.profile.format import LoadStep
from warmline.tools.serving.endpoint import ServingError
from warmline.tools.serving.load import LoadRun, Sender, at_percentile, random_arrivals_s
from warmline.wording import format_rate, significant

# As shares of the expected throughput. Most steps are at loads that a plan would choose.
_SHARES = (0.25, 0.5, 0.7, 0.85, 1.5, 3.0, 6.0)
_LAST_ORDINARY = 0.85
# A server that has fallen behind is offered this many times what it serves, so that requests always wait.
_OVERLOAD = 1.5
# It has fallen behind if it starts on less than this share of what is offered.
_KEEPING_UP = 0.93
# Of the load's time, this share is left for the last answers.
_DRAIN_SHARE = 0.04


class Window(NamedTuple):
    """The part of a step in which the server has settled, in seconds of the load's clock."""

    offered_rps: float
    from_s: float
    to_s: float
    is_behind: bool


def hold_s(duration_s: float) -> float:
    return duration_s * (1 - _DRAIN_SHARE) / len(_SHARES)


def sustained_in(step: LoadStep) -> float:
    """By chance, a short window can see more than was offered. That shows nothing more about the server."""
    return min(step.served_rps, step.offered_rps)


class Ramp:
    def __init__(self, sender: Sender, flags: LiveFlags, *, max_in_flight: int, usual_backlog: int) -> None:
        """The count of waiting requests can change by `usual_backlog` in a server that keeps up."""
        self.run = LoadRun(sender, max_in_flight)
        # One for each rate that was held.
        self.windows: list[Window] = []
        self._flags, self._max_in_flight, self._usual_backlog = flags, max_in_flight, usual_backlog
        self._client_kept_up = True
        self._rate_rps = 0.0

    def send(self, name: str, expected_rps: float, duration_s: float, watch: Callable[[], None] = lambda: None) -> None:
        most_rps = self._flags.max_rate
        rates = [min(share * min(expected_rps, most_rps / _LAST_ORDINARY), most_rps) for share in _SHARES]
        self._flags.progress("")
        self._flags.say(
            f"Sending load to {name} for {format_duration(duration_s)}: single requests, from {format_rate(rates[0])} "
            f"until it falls behind, and at most {format_rate(rates[-1])} with {self._max_in_flight:,} in flight. "
            "Ctrl-C stops it."
        )

        def show() -> None:
            self._flags.progress(f"{format_rate(self._rate_rps)}, {self.run.now_s():.0f}s of {duration_s:.0f}s")
            watch()

        self.run.send(self._arrivals_s(rates, hold_s(duration_s)), _DRAIN_SHARE * duration_s, show)

    @property
    def is_limit(self) -> bool:
        """Whether the last window shows the server's own limit."""
        return self.windows[-1].is_behind and self._client_kept_up

    def steps(self, measure: Callable[[Window], tuple[float, float | None]]) -> tuple[LoadStep, ...]:
        """`measure` gives the rate that was served in a window, and the mean batch."""
        steps = []
        for window in self.windows:
            requests = self.run.due_between(window.from_s, window.to_s)
            times_s = [each.latency_s for each in requests if each.latency_s < math.inf]
            served_rps, batch_size = measure(window)
            steps.append(
                LoadStep(
                    offered_rps=significant(window.offered_rps),
                    served_rps=significant(max(served_rps, 0.0)),
                    median_latency_s=significant(at_percentile(times_s, 50)) if times_s else None,
                    p99_latency_s=significant(at_percentile(times_s, 99)) if times_s else None,
                    batch_size=significant(batch_size),
                )
            )
        if not steps[-1].served_rps:
            cause = next((each.error for each in reversed(self.run.requests) if each.error), "raise --max-duration")
            raise ServingError(f"it answered no request at the end of the load: {cause}")
        return tuple(steps)

    def notes(self) -> list[str]:
        notes = []
        if errors := [each.error for each in self.run.requests if each.error]:
            notes.append(f"{len(errors):,} requests failed under load. The first: {errors[0]}.")
        rate = format_rate(self.windows[-1].offered_rps)
        if not self._client_kept_up:
            notes.append(
                f"This client could not keep up with {rate}, so the server may sustain more than was measured. "
                "Run the command on a faster or less busy machine, close to the server."
            )
        elif not self.is_limit:
            notes.append(
                f"The server kept up with {rate}, the highest rate that was sent, so it may sustain more. "
                "Raise --max-rate or --max-duration to find its limit."
            )
        return notes

    def _arrivals_s(self, rates: Sequence[float], step_s: float) -> Iterator[float]:
        """Each step is judged as it ends, to choose the next."""
        random = np.random.default_rng(0)
        self._rate_rps = rates[0]
        for number, next_rps in enumerate([*rates[1:], rates[-1]]):
            start_s, end_s = number * step_s, (number + 1) * step_s
            yield from (start_s + at_s for at_s in random_arrivals_s(self._rate_rps, step_s, random))
            from_s, now_s = start_s + step_s / 2, min(end_s, self.run.now_s())
            offered = len(self.run.due_between(from_s, end_s))
            started = sum(from_s <= each.first_output_s < now_s for each in self.run.requests)
            is_behind = offered - started > max((1 - _KEEPING_UP) * offered, self._usual_backlog)
            last = self.windows[-1] if self.windows else None
            # An overload that goes on is one window, whose last step and a half show what heat has done by then.
            if last and is_behind and last.is_behind:
                self.windows.pop()
                from_s -= step_s
            elif last and not (is_behind or last.is_behind) and last.offered_rps == self._rate_rps:
                from_s = self.windows.pop().from_s
            self.windows.append(Window(self._rate_rps, from_s, end_s, is_behind))
            self._client_kept_up = self.run.client_kept_up(from_s, end_s)
            if is_behind or not self._client_kept_up:
                next_rps = min(_OVERLOAD * started / (step_s / 2), rates[-1]) if self._client_kept_up else 0.0
            self._rate_rps = max(self._rate_rps, next_rps)
