"""A backtest's replays and sums, on records that are written out by hand."""

import multiprocessing
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from warmline.cli.backtest.answer import spell_saving
from warmline.errors import InputError
from warmline.prometheus.window.record import record_of
from warmline.prometheus.window.tokens import TokenRecord
from warmline.sim.server import ServerModel
from warmline.tools.backtest import play
from warmline.tools.backtest.backtest import Setup, paid_replicas, run_backtest
from warmline.tools.backtest.lengths import lengths_of
from warmline.tools.backtest.replica import End, Replicas
from warmline.tools.plan.policy import policy_for, slo_of

NAN = np.nan


def record(served, serving, **parts):
    found = defaultdict(lambda: np.full(len(served), NAN))
    found |= {name: np.array(each, float) for name, each in {"served": served, "serving": serving, **parts}.items()}
    return record_of(found, 1_800_000_000, 30, 15)


def backtest(recorded, on_progress=lambda _: None):
    spec = policy_for("detector", slo_of(99, 0.8), min_warm_replicas=1, max_replicas=20).spec
    replicas = Replicas((End(ServerModel(0.0125, 0.2, 16, timeout_s=30), 30),), 1, 0, 1, False, ())
    return run_backtest(Setup(spec, recorded, replicas, 120, 1, 15), on_progress)


def test_the_replayed_policy_does_not_see_the_future():
    calm, stormy = (
        backtest(record([10] * 40 + [rate] * 40, [2] * 40 + [pods] * 40)) for rate, pods in ((10, 2), (150, 9))
    )
    assert calm.warmline[0].replicas[:40].tolist() == stormy.warmline[0].replicas[:40].tolist()
    # A replica completes 40 requests a second at most.
    assert stormy.warmline[0].replicas[-1] > 150 / 40 > calm.warmline[0].replicas[-1]
    # The fleet that ran had its pods in time, and Warmline pays for its cold start.
    assert stormy.warmline[0].attainment < 0.95 < stormy.as_ran[0].attainment


def test_a_gap_holds_the_load_before_it_and_the_steps_beside_it_are_not_believed():
    gappy = record([NAN, 1, 10, 10, 4, NAN, NAN, 30, 90, 90], [NAN, 1, 2, 2, 2, NAN, NAN, 5, 5, 5])
    assert gappy.start_s == 1_800_000_060
    assert gappy.requests_per_s.tolist() == [10] * 6 + [90] * 2
    assert gappy.requests.sum() == 30 * 200


def test_a_pod_is_paid_for_from_a_cold_start_before_it_served():
    assert paid_replicas(record([1] * 7, [1, 1, 1, 1, 3, 3, 1]), 60).tolist() == [1, 1, 3, 3, 3, 3, 1]


def test_lengths_keep_the_histograms_spread_and_change_no_sooner_than_they_did():
    rates, zeros = np.full(40, 2.0), np.zeros(40)
    answers = {50: 0, 100: 50, 200: 90, 500: 100, np.inf: 100}
    prompts = rates * np.repeat([500, 1500], 20)
    tokens = TokenRecord(prompts, 120 * rates, zeros, zeros, zeros, ({}, answers))
    sizes, stretches, is_guessed = lengths_of(replace(record(rates, rates), tokens=tokens))
    means = sizes.prompts.mean() * stretches[:, 0]
    assert (means[:20], means[24:]) == (pytest.approx(500), pytest.approx(1500))
    assert np.quantile(sizes.outputs, [0.5, 0.9]) == pytest.approx([100, 200], rel=0.03)
    assert is_guessed


def test_a_record_may_begin_at_zero_replicas():
    waking = record([NAN] * 6 + [5] * 10, [NAN] * 6 + [1] * 10, replicas=[0] * 4 + [1] * 12)
    assert waking.is_known.tolist() == [True] * 16
    assert backtest(waking).recorded.gpu_hours == pytest.approx(12 * 30 / 3600)


def test_processes_give_the_same_result(monkeypatch):
    recorded, shares = record(np.linspace(5, 80, 80), [4] * 80), []
    alone = backtest(recorded)
    monkeypatch.setattr(play, "LONG_S", 0)
    with play.compiling_meanwhile(generates_tokens=False):
        apart = backtest(recorded, shares.append)
    assert apart.warmline[0].replicas.tolist() == alone.warmline[0].replicas.tolist()
    assert apart.as_ran[0].attainment == alone.as_ran[0].attainment
    assert (shares == sorted(shares), shares[-1]) == (True, 1)


def test_a_process_that_dies_is_reported_and_none_is_left():
    others = set(multiprocessing.active_children())

    def end_the_replays(_):
        for process in set(multiprocessing.active_children()) - others:
            process.kill()

    with pytest.raises(InputError, match="ended early"):
        backtest(record([10] * 20_000, [2] * 20_000), end_the_replays)
    assert set(multiprocessing.active_children()) <= others


@pytest.mark.parametrize(
    ("savings", "words"),
    [
        ([0.2, 0.354], "20% to 35% fewer"),
        ([-0.3, -0.1], "10% to 30% more"),
        ([-0.1, 0.2], "10% more to 20% fewer"),
        ([-0.1, 0.001], "0% to 10% more"),
        ([0.002], "about as many"),
    ],
)
def test_a_saving_keeps_its_sign(savings, words):
    assert spell_saving(savings) == words
