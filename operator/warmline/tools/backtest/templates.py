"""Which pod template each pod had, and so when the workload was rolled out."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from warmline.api.spec import ScaleTargetRef
from warmline.core.observation import PodLoad
from warmline.prometheus.history.names import template_in_name
from warmline.prometheus.window.read import Window
from warmline.prometheus.window.record import Life, Record
from warmline.sim.trace import Floats
from warmline.tools.profile.history.shape import Loads

# A template has taken over once it has this share of the pods. Until then it may be a canary.
_TAKEOVER_SHARE = 0.75
# Where names give no template, a rollout shows as all pods being replaced within this time, and a change of speed.
_LONGEST_ROLLOUT_S, _CHANGE_OF_SPEED = 7200, 1.15


class Rollout(NamedTuple):
    # When the new pods began to serve, from the record's start.
    at_s: float
    previous: str
    template: str


@dataclass(frozen=True, slots=True)
class Templates:
    record: Record
    # One for each of the record's lives.
    names: Sequence[str]
    # False where the pods' names give no template, as a StatefulSet's. Each set of replacements then has a number.
    are_named: bool

    @classmethod
    def of(cls, record: Record, target: ScaleTargetRef) -> Self:
        names = [template_in_name(target, life.pod) for life in record.lives]
        if any(names):
            return cls(record, names, True)
        firsts = _replacements(record)
        return cls(record, [f"#{bisect_right(firsts, life.first) + 1}" for life in record.lives], False)

    def lives(self) -> dict[str, list[Life]]:
        """By template, the oldest first."""
        found: dict[str, list[Life]] = {}
        for life, name in sorted(zip(self.record.lives, self.names, strict=True), key=lambda each: each[0].first):
            found.setdefault(name, []).append(life)
        return found

    def counts(self) -> dict[str, Floats]:
        """The pods that served in each step."""
        return {name: self.record.count(lives) for name, lives in self.lives().items()}

    def main(self) -> list[str]:
        """For each step, the template that took over last."""
        names, counts = zip(*self.counts().items(), strict=True)
        table = np.array(counts)
        has_taken_over = table.max(axis=0) >= _TAKEOVER_SHARE * np.maximum(1, table.sum(axis=0))
        last = np.maximum.accumulate(np.where(has_taken_over, np.arange(table.shape[1]), 0))
        return [names[index] for index in table.argmax(axis=0)[last]]

    def rollouts(self) -> list[Rollout]:
        main, counts, found, since = self.main(), self.counts(), [], 0
        for step in range(1, len(main)):
            if main[step] != main[step - 1]:
                # Back to the step at which it had more than a canary's share.
                is_minor = counts[main[step]][since:step] <= (1 - _TAKEOVER_SHARE) / 2 * self.record.serving[since:step]
                first = since + int(np.flatnonzero(is_minor).max(initial=-1)) + 1
                found.append(Rollout(float(first * self.record.step_s), main[step - 1], main[step]))
                since = step
        return found

    def samples(self, windows: Sequence[Window], model: str) -> dict[str, Loads]:
        """By template and pod. A gateway's stand for all pods, and go to the main template."""
        record, main = self.record, self.main()
        lives: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        for life, name in sorted(zip(record.lives, self.names, strict=True)):
            lives[life.pod].append((life.first, name))
        # By the time too, as two windows may overlap.
        found = defaultdict[str, defaultdict[str, dict[float, PodLoad]]](lambda: defaultdict(dict))
        for pod, past in (each for window in windows for each in window.pods.items()):
            for load in past.models[model].loads if pod in lives or not pod else ():
                step = min(len(main) - 1, max(0, int(load.end_s - record.start_s) // record.step_s))
                latest = max(0, bisect_right(lives[pod], step, key=lambda each: each[0]) - 1) if pod else 0
                found[lives[pod][latest][1] if pod else main[step]][pod][load.end_s] = load
        # In the order in which they were last the main one, so that the present template comes last.
        last_steps = {name: step for step, name in enumerate(main)}
        return {
            name: {pod: [own[end_s] for end_s in sorted(own)] for pod, own in found[name].items()}
            for name in sorted(found, key=lambda name: last_steps.get(name, -1))
        }

    def confirmed_by(self, time_factors: Mapping[str, float]) -> "Templates":
        """Pods are also replaced when nodes are, or after a sleep. So a numbered set counts only at a new speed."""
        if self.are_named:
            return self
        kept, *others = self.lives()
        merged = {kept: kept}
        for name in others:
            ratio = time_factors.get(name, np.nan) / time_factors.get(kept, np.nan)
            if max(ratio, 1 / ratio) > _CHANGE_OF_SPEED or (name in time_factors and kept not in time_factors):
                kept = name
            merged[name] = kept
        return Templates(self.record, [merged[name] for name in self.names], False)


def _replacements(record: Record) -> list[int]:
    """The steps from which, within a short time, every pod was a new one."""
    steps = np.arange(len(record.is_known))
    oldest = np.full(len(steps), np.inf)
    for _, first, end in record.lives:
        oldest[first:end] = np.minimum(oldest[first:end], first)
    is_young = np.isfinite(oldest) & ((steps - oldest) * record.step_s <= _LONGEST_ROLLOUT_S)
    return [int(first) for first in np.unique(oldest[is_young & (oldest > oldest.min())])]
