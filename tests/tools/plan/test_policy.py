"""A plan's policy reads back as it was made, and the search for one finds the cheapest that it can."""

import pytest
import yaml

from warmline.sim.replay import Result, Tick
from warmline.sim.server import ServerModel
from warmline.tools.plan.policy import as_yaml, changed, policy_for, slo_of
from warmline.tools.plan.trace import Bounds, Trial, best_of, declared_spike_rps, replays_for, search
from warmline.tools.policy_file import read_policy

SERVER = ServerModel(0.003125, 0.05, 16, instances=2, max_queue_delay_s=0.00025)
PLAIN = policy_for("detector", slo_of(99, 0.2), min_warm_replicas=1, max_replicas=30)
BOUNDS = Bounds(fixed_replicas=16, peak_replicas=20, rise_rps=1500, replica_rps=100)


def read_back(tmp_path, policy):
    (tmp_path / "policy.yaml").write_text(as_yaml([policy]), encoding="utf-8")
    return read_policy(tmp_path / "policy.yaml")


def test_the_operator_is_told_the_speed_of_instances_that_slow_each_other():
    server = ServerModel(0.002, 0.04, 16, instances=3, concurrent_slowdown=0.25)
    profile = policy_for("detector", slo_of(99, 1), min_warm_replicas=1, max_replicas=2, server=server).spec.profile
    assert (profile.alpha_s, profile.beta_s, profile.instances) == (0.003, 0.06, 3)


def test_no_duration_is_rounded(tmp_path):
    slo = slo_of(99.9, 0.1875)
    policy = policy_for("detector", slo, min_warm_replicas=3, max_replicas=6, server=SERVER, cold_start_s=100.5)
    spec = read_back(tmp_path, changed(policy, spike={"itemsPerSecond": 250})).spec
    assert (spec.slo.latency_s, spec.slo.percentile, spec.cold_start.initial_s) == (0.1875, 99.9, 100.5)
    assert (spec.profile.alpha_s, spec.profile.max_queue_delay_s, spec.profile.instances) == (0.003125, 0.00025, 2)
    assert (spec.min_warm_replicas, spec.max_replicas, spec.spike.items_per_second) == (3, 6, 250)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("ResNet50_v2", "resnet50-v2"),
        ("yolo.v8", "yolo.v8"),
        ("meta-llama/Llama-3.1", "meta-llama-llama-3-1"),
        ("a: {b}\n---\n#", "a-b"),
        ("\u6a21\u578b", "model"),
        ("null", "null"),
    ],
)
def test_any_model_gives_a_name_that_kubernetes_takes(tmp_path, model, name):
    policy = read_back(tmp_path, policy_for(model, slo_of(99, 1), min_warm_replicas=1, max_replicas=1))
    assert (policy.name, policy.spec.scale_target_ref.name, policy.spec.server.model) == (name, name, model)


def test_a_language_models_policy_has_its_times():
    slo = slo_of(95, None, 1, 0.075)
    policy = policy_for("chat", slo, min_warm_replicas=2, max_replicas=4, server_type="vllm")
    assert [each["spec"]["slo"] for each in yaml.safe_load_all(as_yaml([policy, PLAIN]))] == [
        {"timeToFirstToken": "1s", "timePerOutputToken": "75ms", "percentile": 95},
        {"latency": "200ms", "percentile": 99},
    ]


def searched(holds, cost, replays=12, reaches=10):
    """With made-up replays: `holds` and `cost` take the warm minimum, the declared spike and the maximum."""

    def play(policy, most_gpu_hours):
        terms = policy.spec.min_warm_replicas, declared_spike_rps(policy), policy.spec.max_replicas
        timeline = [Tick(0, min(reaches, policy.spec.max_replicas), 1, "", 0, 0, 0)]
        is_dearer = most_gpu_hours is not None and cost(*terms) > most_gpu_hours
        return Trial(
            policy, Result(100, 0 if holds(*terms) else 5, cost(*terms), 1, 0, timeline), not is_dearer, is_dearer
        )

    trials = search(PLAIN, play, BOUNDS, replays)
    best = best_of(trials)
    return (best.policy.spec.min_warm_replicas, best.spike_rps, best.policy.spec.max_replicas, best.holds), len(trials)


def test_a_plain_policy_that_holds_is_kept():
    assert searched(lambda *_: True, lambda *_: 1) == ((1, 0, 30, True), 1)


@pytest.mark.parametrize(("spike_cost", "best"), [(0.005, (1, 700, 30, True)), (0.05, (11, 0, 30, True))])
def test_the_cheaper_of_the_least_spike_and_the_least_minimum_wins(spike_cost, best):
    found, replays = searched(
        lambda warm, spike, _: warm >= 11 or spike >= 700, lambda warm, spike, _: warm + spike * spike_cost
    )
    assert (found, replays <= 12) == (best, True)


def test_a_maximum_that_was_reached_is_raised():
    found, _ = searched(lambda _, __, most: most > 30, lambda warm, spike, _: warm + spike, reaches=50)
    assert found[2:] == (60, True)


def test_with_few_replays_the_fixed_fleet_is_the_last_resort():
    assert searched(lambda warm, *_: warm >= 16, lambda warm, *_: warm, replays=4) == ((16, 0, 30, True), 4)


def test_no_policy_is_said_to_hold_if_none_did():
    assert searched(lambda *_: False, lambda *_: 1)[0][3] is False


def test_a_longer_trace_gets_fewer_replays():
    assert [replays_for(days * 5760, 1e6) for days in (1, 3, 31)] == [12, 6, 4]


@pytest.mark.parametrize("limit", [{"gap_s": 0.004}, {"gap_share": 0.2}, {"gap_s": 0.004, "sustained_rps": 150}])
def test_a_policys_replica_serves_no_more_than_the_planned_one(limit):
    server = ServerModel(0.002, 0.04, 16, **limit)
    profile = policy_for("detector", slo_of(99, 1), min_warm_replicas=1, max_replicas=2, server=server).spec.profile
    assert 16 / (16 * profile.alpha_s + profile.beta_s) == pytest.approx(server.max_requests_per_s)
