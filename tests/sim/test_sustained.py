"""A simulated replica serves no more than its profile has shown, and Triton's queue policy costs what it does there."""

from dataclasses import replace

import numpy as np
import pytest

from warmline.sim.fleet import serve_on_one_replica
from warmline.sim.llm.model import EngineModel, Objectives, Timings
from warmline.sim.server import ServerModel
from warmline.sim.trace import Sizes
from warmline.tools.plan.steady import Load, Service, Slo, simulate
from warmline.tools.plan.tokens import TokenService
from warmline.tools.profile.fit import fit_profile
from warmline.tools.profile.format import Batching, Point, Sustained, SustainedTokens
from warmline.tools.profile.replica import engine_within, server_of, throughput_notes

POINTS = [Point(batch_size=size, latency_s=0.05 + 0.003125 * size) for size in (1, 4, 16)]
IDLE = fit_profile(POINTS, source="made up", batching=Batching(max_batch_size=16))
LOADED = IDLE.model_copy(update={"under_load": True, "sustained": Sustained(requests_per_s=120)})
ENGINE = EngineModel(Timings.linear(0.015, 0.00012, 0.0005), 10**6)


def ends_s(server, arrivals_s):
    return serve_on_one_replica(server, np.array(arrivals_s, float), deadline_s=1, seed=0).ends_s.tolist()


def backlogged_rps(server):
    return 4096 / ends_s(server, [0] * 4096)[-1]


def test_an_idle_table_is_an_upper_bound_but_a_lone_request_is_as_quick_as_it_says():
    server = server_of(IDLE)
    assert backlogged_rps(server) == pytest.approx(0.85 * 160, rel=0.01) == server.max_requests_per_s
    assert ends_s(server, [0]) == pytest.approx([0.053125])
    assert "upper bound" in throughput_notes(IDLE, server)[0]


@pytest.mark.parametrize("change", [{"under_load": True}, {"gap_s": 0.0}, {"table": ()}])
def test_other_profiles_are_taken_as_they_are(change):
    server = server_of(profile := IDLE.model_copy(update=change))
    assert (server.max_requests_per_s, throughput_notes(profile, server)) == (pytest.approx(160), [])


@pytest.mark.parametrize("settings", [{}, {"max_batch": 8}, {"max_batch": 64}, {"instances": 4}])
def test_no_setting_lifts_a_replica_above_what_was_sustained(settings):
    for server in (server_of(LOADED, **settings), replace(server_of(LOADED), **settings)):
        assert backlogged_rps(server) == pytest.approx(server.max_requests_per_s, rel=0.015)
        assert 100 < server.max_requests_per_s <= 120
    assert ("profile the server again" in throughput_notes(LOADED, server)[0]) == (
        settings not in ({}, {"max_batch": 8})
    )


def test_other_timings_are_another_model():
    assert server_of(LOADED, alpha_s=0.0, beta_s=0.01).max_requests_per_s == pytest.approx(1600)


def token_service(engine):
    return TokenService(engine, Sizes(np.array([200]), np.array([32])), Objectives(latency_s=10))


@pytest.mark.parametrize("sustained_rps", [1, 8, 20])
def test_an_engine_serves_no_more_than_was_sustained(sustained_rps):
    sustained = SustainedTokens(requests_per_s=sustained_rps, prompt_tokens=200, output_tokens=32)
    engine, _ = engine_within(ENGINE, sustained, under_load=True)
    assert 0.85 * sustained_rps < token_service(engine).max_requests_per_s <= sustained_rps


def test_an_idle_table_of_steps_is_an_upper_bound_too():
    engine, [note] = engine_within(ENGINE, None, under_load=False)
    share = token_service(engine).max_requests_per_s / token_service(ENGINE).max_requests_per_s
    assert (share, "upper bound" in note) == (pytest.approx(0.85, abs=0.015), True)
    assert engine_within(ENGINE, None, under_load=True) == (ENGINE, [])


def test_with_a_queue_policy_an_instance_waits_after_every_third_batch_for_an_arrival_or_for_the_timer():
    plain, earlier = ServerModel(0, 0.1, 4, timeout_s=10), [0, 0.05, 0.15, 0.25]
    policed = replace(plain, has_queue_policy=True)
    assert ends_s(plain, [*earlier, 0.33]) == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5])
    assert ends_s(policed, [*earlier, 0.33]) == pytest.approx([0.1, 0.2, 0.3, 0.43, 0.43])
    assert ends_s(policed, earlier)[3:] == pytest.approx([0.9])
    assert ends_s(replace(policed, max_queue_size=1), [*earlier, 0.33])[3:] == pytest.approx([0.9, np.inf])


@pytest.mark.parametrize(
    ("policy", "rate_rps", "measured", "error"),
    [
        ({"timeout_s": 0.247}, 45.9, 0.9819, 0.006),
        ({"timeout_s": 0.247}, 74.6, 0.7970, 0.006),
        ({"max_queue_size": 15}, 74.6, 0.4092, 0.1),
    ],
)
def test_the_simulation_gives_what_a_real_triton_with_a_queue_policy_did(policy, rate_rps, measured, error):
    """Recorded on Triton 2.51. Without the batcher's waits, the simulation gives 99.4%, 80.9% and 80.8%."""
    server = ServerModel(0.0078125, 0.126, 15, gap_s=0.001, has_queue_policy=True, **policy)
    outcome = simulate(Service(server, Slo(0.5)), Load(rate_rps), 1, 100_000)
    assert outcome.attainment == pytest.approx(measured, abs=error)
