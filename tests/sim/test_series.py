"""A simulated Triton reaches the decision as raw series, through the operator's own reader."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.contest.cases import policy
from tests.sim.test_fleet import SERVER, fleet_of, poisson
from warmline.api.reasons import Reason
from warmline.sim.series import TritonSeries
from warmline.sim.server import Clients, ClusterModel, ServerModel, SpeedChange
from warmline.sim.trace import RequestTrace
from warmline.sim.warmline_contestant import Warmline

IN_STEP = ClusterModel(120, scrapes_in_step=True)


def observed(fleet, times_s, spec=None):
    warmline, seen = Warmline(spec or policy()), []
    for time_s in times_s:
        fleet.advance(time_s)
        seen.append(warmline.observe(fleet))
    return seen


@pytest.mark.parametrize("steps", [(), ("decode", "detect")])
def test_a_load_is_what_the_pod_did_between_its_scrapes(steps):
    spec = policy().model_copy(update={"server": policy().server.model_copy(update={"steps": steps})})
    fleet = fleet_of(RequestTrace(np.array([1, 1.5, 1.75, 14.5, 14.75])), ServerModel(0.0, 1.0, 4), IN_STEP)
    first, second = observed(fleet, (1, 16), spec)
    assert (first.signal_problem.reason, first.pods[0].load) == (Reason.LEARNING, None)
    load = second.pods[0].load
    assert (second.signal_problem, load.start_s, load.end_s) == (None, 0, 15)
    assert (load.requests, load.items, load.batches, load.pending, load.pending_growth) == (3, 3, 2, 1, 1)
    assert (load.mean_queue_s, load.mean_compute_s, load.mean_latency_s) == pytest.approx((0.25, 1, 1.25))


def test_a_summary_has_the_requests_that_ended_in_the_minute_before_its_scrape():
    # The second request is still running at the scrape at 15 s, and has ended by the tick at 29 s.
    server = ServerModel(0.0, 1.0, 1, summaries=True)
    fleet = fleet_of(RequestTrace(np.array([13.5, 13.5])), server, IN_STEP)
    _, early, later, idle = (seen.pods[0].load for seen in observed(fleet, (1, 29, 44, 104)))
    assert dict(early.latency_quantiles)[0.99] == pytest.approx(1, abs=0.01)
    assert [time_s for _, time_s in later.latency_quantiles] == pytest.approx([1, 2, 2, 2, 2], abs=0.01)
    assert idle.latency_quantiles == ()


def test_a_summary_gives_the_quantiles_of_the_latencies():
    fleet = fleet_of(poisson(14, 45), replace(SERVER, summaries=True), IN_STEP)
    load = observed(fleet, (1, 59))[-1].pods[0].load
    latencies_s = np.repeat(fleet.bin_middles_s, fleet.latencies)
    for quantile, time_s in load.latency_quantiles:
        assert time_s == pytest.approx(np.quantile(latencies_s, quantile), rel=0.03)


def test_a_summary_has_the_quantiles_that_were_chosen():
    fleet = fleet_of(poisson(14, 45), replace(SERVER, summaries=True, summary_quantiles=(0.5, 0.9)), IN_STEP)
    assert list(dict(observed(fleet, (1, 59))[-1].pods[0].load.latency_quantiles)) == [0.5, 0.9]


def test_each_kind_of_failure_has_tritons_reason():
    # The pod serves one a second. At 3 s the client of the fourth has left, and the fifth has waited too long.
    arrivals = RequestTrace(np.array([0, 0, 0, 0, 0.6, 20]))
    clients = Clients(timeout_s=2.5, invalid_per_request=2.5)
    fleet = fleet_of(arrivals, ServerModel(0.0, 1.0, 1, timeout_s=2.2), IN_STEP, clients=clients)
    fleet.advance(16)
    [(_, samples)] = TritonSeries(policy().server, fleet).read(fleet.scrapes[:1, 1])
    failures = {labels["reason"]: count for name, labels, count in samples if name == "nv_inference_request_failure"}
    assert failures == {"REJECTED": 1, "CANCELED": 1, "BACKEND": 12}
    assert fleet.scored() == (5, 4)


def test_a_rollout_shows_as_a_second_template_and_more_pods_than_replicas():
    fleet = fleet_of(poisson(14, 45), replicas=2, changes=[SpeedChange(10, 2, is_rollout=True)])
    [seen] = observed(fleet, [15])
    assert seen.replicas == 2
    assert [pod.template for pod in seen.pods] == ["template-0", "template-0", "template-1"]
