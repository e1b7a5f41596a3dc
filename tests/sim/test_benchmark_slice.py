"""A seeded slice of the benchmark. When a change makes Warmline cheaper, lower the figures here with it."""

import pytest

from benchmarks.contest import alone
from benchmarks.contest.best_peers import best_peers
from benchmarks.contest.cases import CASES, REAL, TRACES, policy
from warmline.sim.replay import replay
from warmline.sim.warmline_contestant import Warmline

# Seed 0's GPU-hours and attainment.
RECORDED = {
    ("azure-code", 600): (281.0, 0.9964),
    ("azure-conv", 120): (409.7, 0.9929),
    ("recurring-spikes", 600): (216.1, 0.9987),
    ("flash-crowd", 120): (116.8, 0.9843),
}


@pytest.mark.parametrize(("case", "cold_start_s"), RECORDED)
def test_cost_and_attainment_are_no_worse_than_recorded(case, cold_start_s):
    if CASES[case] in REAL and not TRACES.is_dir():
        pytest.skip("the public traces are not beside this checkout")
    gpu_hours, attainment = RECORDED[case, cold_start_s]
    result = replay(CASES[case].scenario(cold_start_s, seed=0), Warmline(policy()))
    # Another processor's rounding can tip one decision, and the run then differs as another seed's would.
    assert result.gpu_hours <= 1.015 * gpu_hours
    assert result.attainment >= attainment - 0.001


@pytest.mark.skipif(not TRACES.is_dir(), reason="the public traces are not beside this checkout")
def test_warmline_runs_alone_against_the_peer_that_is_kept(capsys, monkeypatch):
    monkeypatch.setattr("benchmarks.contest.best_peers.tuned_targets", pytest.fail)
    assert len(best_peers([arena for arenas in alone.GROUPS.values() for arena in arenas])) == 60
    assert alone.main(["small-summaries"]) == 0
    *_, row, total = (line.split(" | ") for line in capsys.readouterr().out.splitlines())
    assert row[:2] == ["| small-summaries", "180 s"]
    assert row[-1] == total[-1]
