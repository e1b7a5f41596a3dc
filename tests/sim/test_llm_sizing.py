"""The decision in a closed loop with the engine. Timings straight from the public table fit none of its formulas."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.llm.cases import PROFILE
from tests.core.builders import policy
from warmline.sim.llm.contestant import LlmWarmline
from warmline.sim.llm.fleet import LlmScenario
from warmline.sim.llm.model import EngineModel, Objectives, Timings
from warmline.sim.peers.planners import Static
from warmline.sim.replay import replay
from warmline.sim.server import ClusterModel
from warmline.sim.trace import RateTrace, Sizes
from warmline.tools.profile.engine import read_engine_profile

LINE = Timings.linear(0.025, 1e-4, 4e-4)


def steady(timings, slo, requests_per_s, prompt=1000, **engine):
    """Three hours from a fleet that is far too large, of which the last two count."""
    random = np.random.default_rng(0)
    sizes = Sizes(*(np.ceil(mean * random.lognormal(-0.18, 0.6, 5000)).astype(np.int64) for mean in (prompt, 150)))
    spec = policy(server={"type": "vllm", "model": "chat"}, slo=slo)
    return spec, LlmScenario(
        RateTrace(np.array([0, 3 * 3600.0]), np.array([requests_per_s], float)),
        EngineModel(timings, **{"kv_cache_tokens": 400_000} | engine),
        ClusterModel(60),
        Objectives.of(spec.slo),
        initial_replicas=30,
        scored_from_s=3600,
        sizes=sizes,
    )


def check_it_holds_on_about_the_fewest(spec, scenario, slack=0.85):
    warmline = LlmWarmline(spec)
    result = replay(scenario, warmline)
    assert min(result.objective_attainments) >= 0.99
    fewer = int(slack * result.gpu_hours / 2)
    assert min(replay(replace(scenario, initial_replicas=fewer), Static(fewer)).objective_attainments) < 0.99
    return warmline.last_decision.tokens


@pytest.mark.skipif(not PROFILE.is_file(), reason="the public profile is not beside the checkout")
@pytest.mark.parametrize(
    ("layout", "slo", "requests_per_s", "binding"),
    [
        ("llama2-70b/h100-80gb/4", {"timeToFirstToken": "1s"}, 35, "timeToFirstToken"),
        (
            "llama2-70b/a100-80gb/4",
            {"timeToFirstToken": "10s", "timePerOutputToken": "150ms"},
            18,
            "timePerOutputToken",
        ),
        ("bloom-176b/a100-80gb/8", {"timeToFirstToken": "10s", "latency": "60s"}, 15, "latency"),
    ],
)
def test_it_learns_timings_taken_straight_from_the_table(layout, slo, requests_per_s, binding):
    timings = read_engine_profile(PROFILE, layout).interpolated()
    report = check_it_holds_on_about_the_fewest(*steady(timings, slo, requests_per_s))
    assert report.binding == binding
    short_s, long_s = timings.prefill.at(np.array([512.0, 2048.0]))
    assert report.speed.prefill_tokens_per_s == pytest.approx(1536 / (long_s - short_s), rel=0.3)


def test_it_learns_the_engines_own_costs():
    speed = check_it_holds_on_about_the_fewest(*steady(LINE, {"timeToFirstToken": "2s"}, 40)).speed
    learned = (speed.prefill_tokens_per_s, speed.decode_tokens_per_s, speed.least_token_gap_s)
    assert learned == pytest.approx((10_000, 2500, 0.025), rel=0.1)


@pytest.mark.parametrize("limit", [{"kv_cache_tokens": 30_000}, {"max_running": 20}], ids=str)
def test_it_keeps_below_a_limit_that_it_is_not_told(limit):
    check_it_holds_on_about_the_fewest(*steady(LINE, {"timeToFirstToken": "5s"}, 25, **limit), slack=0.8)
