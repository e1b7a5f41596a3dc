"""The cold start is measured, and sizes the headroom."""

from statistics import mean

import pytest

from e2e.cluster.watching import eventually
from e2e.cluster.waves import Wave
from e2e.testbed.model import Model
from warmline.api.duration import parse_duration_s


def measured_cold_start(policy):
    eventually(lambda: policy.status().get("coldStart", {}).get("source") == "Measured", "a measured cold start")
    return policy.status()["coldStart"]


@pytest.mark.wave(Wave.IDLE_MACHINE)
def test_a_load_delay_shows_in_the_cold_start(scene):
    delay_s = 12
    workloads = [
        scene.workload(Model(), name="quick"),
        scene.workload(Model(load_delay_s=delay_s), name="slow"),
    ]
    quick, slow = map(measured_cold_start, [scene.policy(workload) for workload in workloads])

    scene.record(f"{quick['duration']} with no delay, {slow['duration']} with {delay_s} s; stages {slow['stages']}")
    assert parse_duration_s(slow["duration"]) - parse_duration_s(quick["duration"]) == pytest.approx(delay_s, abs=3)
    model_load_s = [parse_duration_s(found["stages"]["modelLoad"]) for found in (quick, slow)]
    assert model_load_s[1] - model_load_s[0] == pytest.approx(delay_s, abs=3)


def test_headroom_grows_with_cold_start_and_spike(scene):
    # In Shadow and with one fixed profile, so that the three differ in nothing but what is being compared.
    same = {"mode": "Shadow", "profile": {"alpha": "10ms", "beta": "160ms", "maxBatchSize": 8, "fixed": True}}
    cases = {
        "slow": (Model(load_delay_s=40), same),
        "quick": (Model(), same),
        "spiky": (Model(), same | {"spike": {"percent": 200}}),
    }
    workloads = {name: scene.workload(model, name=name, replicas=3) for name, (model, _) in cases.items()}
    loads = [scene.load(workload) for workload in workloads.values()]
    policies = {name: scene.policy(workloads[name], more_spec=spec) for name, (_, spec) in cases.items()}
    cold_starts = {name: measured_cold_start(policy)["duration"] for name, policy in policies.items()}

    for load in loads:  # One seed, so the same arrivals. A gentler rise would be lost in the noise of 2 s samples.
        load.play([(0, 5), (80, 65)])
    eventually(lambda: loads[0].report().rate >= 46, "most of the rise")
    samples = []

    def sample_until_the_top():
        decisions = {name: policy.decision() for name, policy in policies.items()}
        # A hold for a late scrape has no headroom.
        if all("headroomReplicas" in decision for decision in decisions.values()):
            samples.append(decisions)
        return loads[0].report().rate == 65

    eventually(sample_until_the_top, "the top of the rise")

    headroom = {name: round(mean(sample[name]["headroomReplicas"] for sample in samples), 2) for name in policies}
    scene.record(f"cold starts {cold_starts}; mean headroom in replicas {headroom}")
    assert headroom["slow"] > 1.2 * headroom["quick"] > 0
    assert headroom["spiky"] > 1.2 * headroom["quick"]
    assert samples[-1]["spiky"]["headroomSource"] == "DeclaredSpike"
