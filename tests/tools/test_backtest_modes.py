"""How a backtest replays a follower and the activator, which the simulator does not have."""

from dataclasses import replace

from tests.sim.test_backtest import SPEC, record, setup_of
from warmline.api.spec import Mode
from warmline.api.wake import Wake
from warmline.tools.backtest.backtest import run_backtest


def replayed(setup, **fields):
    return run_backtest(replace(setup, spec=SPEC.model_copy(update=fields)), lambda _: None).warmline[0]


def test_a_leap_costs_more_misses_behind_a_follower():
    setup = setup_of(record([10] * 40 + [150] * 40, [2] * 40 + [9] * 40))
    published = replayed(setup, mode=Mode.PUBLISH)
    assert published.replicas[-1] > 150 / 40
    assert published.attainment < replayed(setup).attainment


def test_a_policy_with_the_activator_sleeps_and_wakes():
    setup = setup_of(record([5] * 20 + [0] * 200 + [5] * 20, [1] * 240), cold_start_s=60)
    replicas = replayed(setup, min_warm_replicas=0, wake=Wake(service="front")).replicas
    assert replicas.min() == 0 < replicas[-1]
