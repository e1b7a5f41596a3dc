"""A backtest's replays and sums, on records that are written out by hand."""

import multiprocessing
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from warmline.errors import InputError
from warmline.prometheus.window.misses import late_in_summary
from warmline.prometheus.window.record import Life, TokenRecord, record_of
from warmline.sim.server import ServerModel
from warmline.tools.backtest import play
from warmline.tools.backtest.answer import spell_saving
from warmline.tools.backtest.backtest import Setup, paid_replicas, run_backtest
from warmline.tools.backtest.engine import lengths_of
from warmline.tools.backtest.replica import End, Replicas
from warmline.tools.backtest.templates import Rollout, Templates
from warmline.tools.backtest.trust import judge
from warmline.tools.plan.policy import policy_for, slo_of

NAN = np.nan

SPEC = policy_for("detector", slo_of(99, 0.8), min_warm_replicas=1, max_replicas=20).spec
REPLICAS = Replicas((End(ServerModel(0.0125, 0.2, 16, timeout_s=30), 30),), is_learned=False)
OLD, NEW = "6d4b9c7f58", "79f8d5cb64"


def lives_of(serving, template=OLD):
    return [
        Life(f"detector-{template}-{place:05}", int(first), int(end))
        for place in range(int(np.nanmax(serving)))
        for first, end in np.flatnonzero(np.diff(np.array(serving) > place, prepend=False, append=False)).reshape(-1, 2)
    ]


def record(served, serving=(0,), lives=(), **parts):
    found = defaultdict(lambda: np.full(len(served), NAN))
    found |= {name: np.array(each, float) for name, each in {"served": served, **parts}.items()}
    return record_of(found, [*lives_of(serving), *lives], 1_800_000_000, 30, 15)


def setup_of(recorded, replicas=REPLICAS, **fields):
    templates = Templates.of(recorded, SPEC.scale_target_ref)
    return replace(Setup(SPEC, templates, replicas, 120, 1, 15, runs=1), **fields)


def backtest(recorded, on_progress=lambda _: None, **fields):
    return run_backtest(setup_of(recorded, **fields), on_progress)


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


def test_the_pod_that_replaces_another_is_paid_for_beside_it():
    replaced = record([1] * 6, [1, 1, 1, 1, 0, 0], lives_of([0, 0, 0, 0, 1, 1], NEW))
    assert paid_replicas(replaced, 60).tolist() == [1, 1, 2, 2, 1, 1]


def test_each_template_is_simulated_at_its_own_speed():
    rolled = record([40] * 160, [4] * 80 + [0] * 80, lives_of([0] * 80 + [4] * 80, NEW))
    result = backtest(rolled, replicas=replace(REPLICAS, time_factors={OLD: 0.5, NEW: 1}))
    [[as_ran]], replicas = result.as_ran_runs, result.warmline[0].replicas
    means_s = as_ran.latency_s / as_ran.requests
    assert means_s[:80].mean() < 0.5 * means_s[81:].mean() < 0.25
    assert replicas[60:75].mean() < replicas[-15:].mean()


def test_a_canary_is_no_rollout_and_a_rollback_is_one():
    old, new = [8] * 20 + [4, 0, 0, 0] + [8] * 6, [0] * 5 + [1] * 15 + [4, 8, 8, 8] + [0] * 6
    templates = Templates.of(record([1] * 30, old, lives_of(new, NEW)), SPEC.scale_target_ref)
    assert templates.rollouts() == [Rollout(600, OLD, NEW), Rollout(720, NEW, OLD)]


@pytest.mark.parametrize(("factor", "rollouts"), [(0.7, [Rollout(330, "#1", "#2")]), (0.95, [])])
def test_a_stateful_set_was_rolled_out_if_its_pods_came_back_at_another_speed(factor, rollouts):
    lives = [
        Life("detector-0", 0, 12),
        Life("detector-0", 14, 30),
        Life("detector-1", 0, 9),
        Life("detector-1", 11, 30),
    ]
    target = SPEC.scale_target_ref.model_copy(update={"kind": "StatefulSet"})
    templates = Templates.of(record([1] * 30, lives=lives), target)
    assert templates.confirmed_by({"#1": factor, "#2": 1}).rollouts() == rollouts


def test_a_replay_gets_the_very_count_of_requests_that_was_recorded():
    [runs] = backtest(record([0.5, 0.1, 2, 0] * 10, [2] * 40), runs=3).as_ran_runs
    assert [run.requests.sum() for run in runs] == pytest.approx([30 * 26] * 3)
    assert len({run.latency_s.sum() for run in runs}) == 3


def test_a_history_is_too_short_if_its_replays_differ():
    result = backtest(record([10] * 40, [2] * 40), runs=2)
    [(first, _)] = result.warmline_runs
    same, different = ([[first, replace(first, replicas=ratio * first.replicas)]] for ratio in (1.05, 1.5))
    assert "too_short" not in judge(replace(result, warmline_runs=same), is_cold_start_guessed=False).caveats
    assert "too_short" in judge(replace(result, warmline_runs=different), is_cold_start_guessed=False).caveats


def test_a_summary_of_few_requests_rules_out_no_miss():
    summary = {0.5: 4.0, 0.9: 4.0, 0.99: 4.0}
    assert late_in_summary(summary, 8, 7.0) == ([0, 0, 0], [1, 1, 1])
    assert late_in_summary(summary, 1000, 7.0) == ([0, 0, 0], pytest.approx([0.01] * 3))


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
    monkeypatch.setattr(play, "LONG_TICKS", 0)
    apart = backtest(recorded, shares.append)
    assert apart.warmline[0].replicas.tolist() == alone.warmline[0].replicas.tolist()
    assert apart.as_ran[0].attainment == alone.as_ran[0].attainment
    assert shares == sorted(shares) != []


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
