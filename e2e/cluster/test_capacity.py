"""With no profile, Warmline finds how few replicas will do. What will do is measured at the client."""

import pytest

from e2e.cluster.watching import all_scalings, eventually, hold_steady, next_requests, path, writes
from e2e.cluster.waves import Wave
from e2e.testbed.load import attainment, percentile_s
from e2e.testbed.model import Model

SLO_S = 0.6
QUIET_S = 45

pytestmark = pytest.mark.wave(Wave.CLIENT_LATENCY)


def wait_until_settled(policy, load):
    """Returns the requests since the last change, once that is QUIET_S ago and Warmline calls the count steady."""
    changes, changed_s = -1, 0.0

    def quiet_requests():
        nonlocal changes, changed_s
        report = load.report()
        if (latest := writes(policy.workload)) != changes:
            changes, changed_s = latest, report.now_s
        is_settled = report.now_s - changed_s >= QUIET_S and policy.decision().get("reason") == "Steady"
        return is_settled and report.since(changed_s)

    return eventually(quiet_requests, "the count to settle", 360)


# Three pods hold these rates with room to spare and two are far from it, so chance does not decide the fewest.
@pytest.mark.parametrize(("instances", "rate"), [(1, 60), (2, 132)])
def test_settles_near_the_fewest_replicas(scene, instances, rate):
    workload, load = scene.deploy(Model(instances=instances), replicas=9)
    start_s = hold_steady(load, rate)
    policy = scene.policy(workload, max_replicas=12)

    at_rest = wait_until_settled(policy, load)
    settled, status, whole = workload.replicas(), policy.status(), load.report().since(start_s)
    scene.record(f"{path(all_scalings(policy))} in {at_rest[0].due_s - start_s:.0f} s at {rate} req/s")
    scene.record(f"{attainment(whole, SLO_S):.2%} within the SLO on the way; learned {status['capacity']}")
    scene.record(f"at {settled}: {attainment(at_rest, SLO_S):.2%}, p99 {percentile_s(at_rest, 99):.3f} s")
    assert attainment(at_rest, SLO_S) >= 0.99
    assert max(step.after for step in all_scalings(policy)) < 9, "too many replicas were made more"
    assert "engineActivity" not in status["lastDecision"], "this scale-down was to go on with no DCGM"

    policy.change({"mode": "Paused"})
    eventually(lambda: policy.decision()["reason"] == "Paused", "the policy to let go")
    fewest = settled
    while fewest > 1:
        workload.scale(fewest - 1)
        workload.wait_until_ready()
        requests = next_requests(load, 20 * rate)
        scene.record(f"at {fewest - 1}: {attainment(requests, SLO_S):.2%}, p99 {percentile_s(requests, 99):.3f} s")
        if attainment(requests, SLO_S) < 0.99:
            break
        fewest -= 1
    assert fewest == 3, "the start was to be three times too many"
    assert settled - fewest <= 1
