"""How a backtest replays a follower and the activator, which the simulator does not have."""

from dataclasses import replace

from tests.sim.test_backtest import record
from warmline.api.spec import Mode
from warmline.api.wake import Wake
from warmline.sim.server import ServerModel
from warmline.tools.backtest.backtest import Setup, run_backtest
from warmline.tools.backtest.replica import End, Replicas
from warmline.tools.plan.policy import policy_for, slo_of

SPEC = policy_for("detector", slo_of(99, 0.8), min_warm_replicas=1, max_replicas=20).spec
REPLICAS = Replicas((End(ServerModel(0.0125, 0.2, 16, timeout_s=30), 30),), 1, 0, 1, False, ())


def replayed(setup, **fields):
    return run_backtest(replace(setup, spec=SPEC.model_copy(update=fields)), lambda _: None).warmline[0]


def test_a_leap_costs_more_misses_behind_a_follower():
    setup = Setup(SPEC, record([10] * 40 + [150] * 40, [2] * 40 + [9] * 40), REPLICAS, 120, 1, 15)
    published = replayed(setup, mode=Mode.PUBLISH)
    assert published.replicas[-1] > 150 / 40
    assert published.attainment < replayed(setup).attainment


def test_a_policy_with_the_activator_sleeps_and_wakes():
    setup = Setup(SPEC, record([5] * 20 + [0] * 200 + [5] * 20, [1] * 240), REPLICAS, 60, 1, 15)
    replicas = replayed(setup, min_warm_replicas=0, wake=Wake(service="front")).replicas
    assert replicas.min() == 0 < replicas[-1]
