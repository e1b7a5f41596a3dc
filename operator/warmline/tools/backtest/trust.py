"""How far a backtest can be trusted: the simulated latency against the recorded, and what that cannot check."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from warmline.prometheus.window.record import Record
from warmline.sim.trace import Floats
from warmline.tools.backtest.backtest import Backtest
from warmline.tools.backtest.play import Played
from warmline.wording import format_rate

_GOOD_ERROR, _FAIR_ERROR = 0.1, 0.25
# A period has enough requests for chance to move its mean by little.
_REQUESTS_A_PERIOD, _MOST_PERIODS = 2000, 336
_BUSIEST_SHARE = 0.1
_UNSEEN_LOAD = 1.2
_DAY_S = 86_400
_MOST_GAPS = 0.2
# The history is too short if chance alone moves Warmline's GPU-hours by this share: their deviation over their mean.
_MOST_CHANCE = 0.1

Verdict = Literal["good", "fair", "poor"]
TimeName = Literal["latency", "time to first token"]


@dataclass(frozen=True, slots=True, eq=False)
class Fidelity:
    name: TimeName
    # By period: its middle, and its mean times.
    times_s: Floats
    recorded_s: Floats
    simulated_s: Floats
    # The median of the periods' errors, as a share: of all, and of the tenth with the most load on a replica.
    error: float
    busiest_error: float


@dataclass(frozen=True, slots=True)
class Trust:
    verdict: Verdict
    # Of the time, and the end of the range, that is furthest off.
    fidelity: Fidelity
    # By key: what to tell the reader.
    caveats: dict[str, str]


def judge(backtest: Backtest, *, is_cold_start_guessed: bool) -> Trust:
    record, replicas = backtest.setup.record, backtest.setup.replicas
    names: list[TimeName] = ["latency", "time to first token"] if record.tokens else ["latency"]
    fidelities = (compare(name, record, each, replicas.overhead_s) for name in names for each in backtest.as_ran_runs)
    fidelity = max(fidelities, key=lambda each: max(each.error, each.busiest_error))
    recorded_load = _high_load(record, record.serving)
    replayed_load = max(
        _high_load(record, np.mean([run.ready for run in each], axis=0)) for each in backtest.warmline_runs
    )
    hours = np.array([[run.replicas[record.is_known].sum() for run in each] for each in backtest.warmline_runs])
    # Real misses past twice the simulated ones, in error budgets.
    real, simulated = 1 - backtest.recorded.attainment_range[1], 1 - min(each.attainment for each in backtest.as_ran)
    unexplained, caveats = (real - 2 * simulated) / backtest.setup.spec.slo.miss_budget, {}
    if (hours.std(axis=1) > _MOST_CHANCE * hours.mean(axis=1)).any():
        caveats["too_short"] = "Replays of this history differ too much by chance: give a longer --since."
    if record.is_known.sum() * record.step_s < 0.95 * _DAY_S:
        caveats["short_history"] = "Less than a day of history shows no daily peak."
    if record.is_known.mean() < 1 - _MOST_GAPS:
        caveats["many_gaps"] = "Over a fifth of the time has no series."
    if is_cold_start_guessed:
        caveats["guessed_cold_start"] = "The cold start is a guess: give --cold-start."
    if replicas.is_learned and replayed_load > _UNSEEN_LOAD * recorded_load:
        caveats["unseen_load"] = (
            f"Warmline would run a replica at up to {format_rate(replayed_load)}, and the history shows one only up "
            f"to {format_rate(recorded_load)}. Past that its speed is extrapolated."
        )
    if unexplained > 0.5:
        caveats["unexplained_misses"] = "The simulation explains too few of the real misses, so it is optimistic."
    if replicas.lengths and replicas.lengths.is_spread_guessed:
        caveats["guessed_lengths"] = "Prometheus has no histogram of the requests' lengths, so their spread is a guess."
    error = max(fidelity.error, fidelity.busiest_error)
    verdict: Verdict = "good" if error <= _GOOD_ERROR and not caveats else "fair"
    if error > _FAIR_ERROR or unexplained > 1 or "too_short" in caveats:
        verdict = "poor"
    return Trust(verdict, fidelity, caveats)


def compare(name: TimeName, record: Record, runs: Sequence[Played], overhead_s: float) -> Fidelity:
    means_s, totals_s = record.mean_latency_s, np.sum([run.latency_s for run in runs], axis=0)
    if record.tokens and name == "time to first token":
        means_s, totals_s = record.tokens.mean_first_token_s, np.sum([run.first_token_s for run in runs], axis=0)
    is_timed = record.is_known & (means_s > 0)
    served = record.served * is_timed
    count = int(max(1, min(_MOST_PERIODS, len(served), served.sum() // _REQUESTS_A_PERIOD)))
    firsts = np.arange(count) * len(served) // count

    def mean(totals: Floats, weights: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.add.reduceat(np.where(is_timed, totals, 0), firsts) / np.add.reduceat(weights * is_timed, firsts)

    recorded_s = mean(means_s * served, served)
    simulated_s = mean(totals_s, np.sum([run.requests for run in runs], axis=0)) + overhead_s
    errors, loads = simulated_s / recorded_s - 1, mean(record.requests_per_s, record.serving)
    by_load = errors[np.argsort(loads)]
    # With nothing to compare, nothing is confirmed.
    by_load = by_load[np.isfinite(by_load)] if np.isfinite(by_load).any() else np.ones(1)
    busiest = by_load[-math.ceil(_BUSIEST_SHARE * len(by_load)) :]
    error, busiest_error = (float(np.median(np.abs(each))) for each in (by_load, busiest))
    times_s = (firsts + len(served) / count / 2) * record.step_s
    return Fidelity(name, times_s, recorded_s, simulated_s, error, busiest_error)


def _high_load(record: Record, serving: Floats) -> float:
    """A replica's requests a second that 1% of the steps exceed."""
    return float(np.quantile((record.requests_per_s / np.maximum(1, serving))[record.is_known], 0.99))
