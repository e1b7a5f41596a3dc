"""`warmline plan` at a fixed rate, as a user runs it."""

import json
import math

import pytest
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig, ModelQueuePolicy
from typer.testing import CliRunner

from warmline.cli.main import app

MODEL = "--alpha 3.125ms --beta 50ms --max-batch 64"
EXAMPLE = f"{MODEL} --slo 200ms --rate 1600"


def run(flags, exit_code=0):
    result = CliRunner().invoke(app, ["plan", *flags.split()], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result


def figures(flags, exit_code=0):
    return json.loads(run(f"{flags} --json", exit_code).stdout)


def words(flags, exit_code=0):
    return " ".join(run(flags, exit_code).output.split())


def test_the_floor_and_the_simulated_count():
    plan = figures(EXAMPLE)
    assert [plan[key] for key in ("batch_size", "per_replica_rps", "floor_replicas")] == [16, 160, 10]
    assert plan["replicas"] in (13, 14)
    assert plan["at_floor"]["attainment"] < plan["at_fewer"]["attainment"] < 0.99 <= plan["predicted"]["attainment"]
    assert plan["predicted"]["latency_s"] <= 0.2 < plan["at_fewer"]["latency_s"]
    assert math.ceil(1600 / plan["capacity_rps"]) == plan["replicas"]
    assert abs(plan["queueing_model_replicas"] - plan["replicas"]) <= 1
    text = words(EXAMPLE)
    assert text.startswith(f"{plan['replicas']} replicas hold 200ms at p99 for 1,600 req/s. It uses")
    assert "Give --price" in text
    assert "the Nexus floor, gives 10 replicas, because it assumes evenly spaced requests" in text
    assert "Too close" not in text


def test_the_cost_in_money_follows_the_answer():
    said = words(f"{MODEL} --slo 200ms --rate 10 --gpus-per-replica 2 --price 2.5")
    assert said.startswith(
        "1 replica holds 200ms at p99 for 10 req/s. It costs 3,650 a month (2 GPUs x 730 hours x 2.5"
    )


def test_the_count_can_be_below_the_floor():
    plan = figures(f"{EXAMPLE} --percentile 50")
    assert plan["replicas"] < plan["floor_replicas"]
    assert "floor" not in words(f"{EXAMPLE} --percentile 50")


def test_an_slo_that_the_rule_has_no_batch_for():
    # In M/D/1, (1 - u) exp(u / 2) are within one and a half service times: 99% at u = 0.0199.
    flags = "--alpha 0s --beta 100ms --max-batch 1 --slo 150ms --rate 0.9"
    plan = figures(flags)
    assert (plan["batch_size"], plan["floor_replicas"], plan["replicas"]) == (None, None, 5)


def test_a_long_tail_breaks_a_fleet_that_is_mostly_idle():
    flags = "--alpha 0s --beta 20ms --max-batch 1 --slo 200ms --rate 15 --service-spread 1.5"
    plan = figures(flags)
    average = plan["at_average"]
    assert (plan["floor_replicas"], plan["queueing_model_replicas"], average["replicas"], plan["replicas"]) == (
        1,
        1,
        1,
        2,
    )
    assert average["utilisation"] == 0.3
    assert average["mean_latency_s"] == pytest.approx(0.02 + 0.02 * 0.3 * (1 + 1.5**2) / (2 * 0.7), rel=0.03)
    assert average["latency_s"] > 0.2
    assert "If every batch took its mean time, 1 replica would do" in words(flags)


def test_sources_in_step_need_more_than_sources_at_random():
    flags = f"{MODEL} --slo 200ms --sources 200 --fps 5"
    assert figures(f"{flags} --in-step")["replicas"] > figures(flags)["replicas"]


@pytest.mark.parametrize(
    ("flags", "cause", "least_s"),
    [
        ("--slo 50ms", "batch", 0.053125),
        ("--slo 60ms --preprocess 10ms", "host", 0.063125),
        # A lognormal's p99, with a variance of ln 2 in its logarithm.
        ("--slo 200ms --service-spread 1", "tail", 0.053125 * math.exp(2.32635 * math.log(2) ** 0.5) / 2**0.5),
        ("--slo 200ms --max-queue-delay 180ms", "queue_delay", 0.233125),
        # The first runs alone, and the other 63 after it.
        ("--slo 200ms --burst 64", "bursts", 0.053125 + 0.246875),
        ("--slo 200ms --burst 8 --max-queue-size 2", "refusals", None),
        ("--slo 200ms --serial-time 10ms", "shared_stage", None),
        ("--slo 200ms --preprocess 20ms --cpu-cores 1 --total-cpu-cores 3", "cores", None),
    ],
)
def test_an_slo_that_cannot_be_met(flags, cause, least_s):
    plan = figures(f"{MODEL} --rate 160 {flags}", exit_code=1)
    assert (plan["replicas"], plan["unmet_cause"]) == (None, cause)
    assert plan["least_latency_s"] == (least_s and pytest.approx(least_s, rel=1e-4))
    assert words(f"{MODEL} --rate 160 {flags}", exit_code=1).startswith("No fleet can hold")


def test_the_least_slo_that_is_named_can_be_met():
    assert "The least that can be met is 53.125ms." in words(f"{MODEL} --slo 50ms --rate 0.1", exit_code=1)
    assert figures(f"{MODEL} --slo 53.125ms --rate 0.1")["replicas"] == 1


def test_too_few_cores_cost_replicas_and_those_advised_do_not():
    ample = figures(f"{EXAMPLE} --preprocess 20ms")
    cores = ample["host"]["cores_per_replica"]
    assert ample["host"]["busy_cores"] == 32
    assert figures(f"{EXAMPLE} --preprocess 20ms --cpu-cores {cores}")["replicas"] == ample["replicas"]
    short = figures(f"{EXAMPLE} --preprocess 20ms --cpu-cores {cores - 1}")
    assert short["replicas"] > short["host"]["replicas_with_ample_cores"] == ample["replicas"]


@pytest.mark.parametrize("limit", ["--serial-time 500us", "--preprocess 1ms --total-cpu-cores 2"])
def test_more_gpus_stop_helping_at_what_a_shared_stage_passes(limit):
    plan = figures(f"{EXAMPLE} {limit}")
    assert plan["host"]["limit_rps"] == 2000
    assert plan["host"]["most_useful_replicas"] == math.ceil(2000 / plan["capacity_rps"]) < 2 * plan["replicas"]
    assert plan["policies"][0]["spec"]["maxReplicas"] == plan["host"]["most_useful_replicas"]


@pytest.mark.parametrize(
    "flags", ["--cpu-cores 2", "--concurrent-slowdown 0.5", "--total-cpu-cores 1 --preprocess 1ms --cpu-cores 2"]
)
def test_flags_with_no_effect_or_no_sense_are_refused(flags):
    assert flags.split()[0] in run(f"{EXAMPLE} {flags}", exit_code=2).stderr


def test_settings_that_nothing_beats_are_kept():
    advice = figures(f"{EXAMPLE} --advise-batching")["batching"]
    assert (advice["max_batch_size"], advice["max_queue_delay_s"], advice["instances"]) == (64, 0, 1)
    assert "Keep the present settings" in words(f"{EXAMPLE} --advise-batching")


def test_the_advice_is_a_config_that_plans_as_predicted(tmp_path):
    model = "--alpha 15.625ms --beta 250ms --slo 1s --rate 120"
    plan = figures(f"{model} --max-batch 4 --max-queue-delay 300ms --advise-batching")
    advice = plan["batching"]
    config = text_format.Parse(advice["config_pbtxt"], ModelConfig())
    assert config.HasField("dynamic_batching")
    assert (config.max_batch_size, config.dynamic_batching.max_queue_delay_microseconds) == (16, 0)
    assert [group.count for group in config.instance_group] == [1]
    assert advice["replicas"] < plan["replicas"] / 2
    assert advice["present"]["at_advised_replicas"]["attainment"] == 0
    (tmp_path / "config.pbtxt").write_text(advice["config_pbtxt"])
    assert figures(f"{model} --model-config {tmp_path / 'config.pbtxt'}")["predicted"] == advice["predicted"]


def test_a_limit_that_only_just_holds_gives_way_to_one_that_surely_does():
    model = "--alpha 15.6ms --beta 251ms --slo 1s --rate 320"
    tight = figures(f"{model} --max-batch 16")["predicted"]
    assert tight["attainment"] - tight["attainment_error"] < 0.99 <= tight["attainment"]
    advice = figures(f"{model} --max-batch 4 --advise-batching")["batching"]
    assert (advice["max_batch_size"], advice["replicas"]) == (32, tight["replicas"])
    assert advice["predicted"]["attainment"] > 0.995


def test_instances_are_advised_only_as_far_as_they_help():
    flags = f"{MODEL} --slo 200ms --rate 240 --advise-batching"
    free, shared = (figures(f"{flags} --concurrent-slowdown {slowdown}")["batching"] for slowdown in (0, 1))
    assert (free["instances"], free["replicas"], shared["instances"], shared["replicas"]) == (2, 1, 1, 2)


def test_the_plan_and_the_advice_assume_one_slowdown():
    plan = figures("--alpha 0s --beta 100ms --max-batch 4 --instances 2 --slo 1s --rate 200 --advise-batching")
    assert plan["per_replica_rps"] == pytest.approx(2 * 4 / 0.18)
    assert plan["predicted"] == plan["batching"]["present"]["predicted"]
    again = words(f"{MODEL} --slo 200ms --rate 240 --advise-batching --concurrent-slowdown 0")
    assert "Plan again with them and --concurrent-slowdown 0 for" in again


def test_preferred_sizes_that_the_advice_was_simulated_without_are_to_be_taken_out():
    said = words("--alpha 0s --beta 100ms --max-batch 4 --preferred-batch-size 2 --slo 1s --rate 200 --advise-batching")
    assert "Take preferred_batch_size out" in said
    assert "preferred_batch_size: [" not in said


def test_a_delay_is_advised_to_gather_sources_in_step():
    plan = figures(f"{MODEL} --slo 140ms --sources 24 --fps 5 --in-step --advise-batching")
    # All 24 take 125ms together, and 175ms if the first runs alone.
    assert plan["replicas"] > plan["batching"]["replicas"] == 1
    assert 0 < plan["batching"]["max_queue_delay_s"] <= 0.015


def test_advice_past_the_profile_says_so_and_is_given_only_if_it_saves_replicas(tmp_path):
    (tmp_path / "times.csv").write_text("batch,latency_ms\n1,53.125\n2,56.25\n4,62.5\n")
    flags = f"--profile {tmp_path / 'times.csv'} --max-batch 8 --slo 200ms --advise-batching"
    light, heavy = (figures(f"{flags} --rate {rate}")["batching"] for rate in (10, 500))
    assert (light["max_batch_size"], light["is_past_profile"]) == (4, False)
    assert (heavy["max_batch_size"], heavy["is_past_profile"]) == (16, True)
    assert "measured batches only up to 4" in words(f"{flags} --rate 500")


def test_dropping_early_keeps_the_throughput_that_dropping_late_loses():
    dropping = figures(f"{EXAMPLE} --advise-batching")["dropping"]
    never, late, early, timeout = (
        dropping[way]["overload_attainment"] for way in ("never", "late", "early", "queue_timeout")
    )
    # No way can serve more than 160 of 200 a second.
    assert never == 0 < late < 0.5 < 0.74 < timeout < 0.78 < early <= 0.8
    config = text_format.Parse(dropping["config_pbtxt"], ModelConfig())
    policy = config.dynamic_batching.default_queue_policy
    assert (config.max_batch_size, policy.default_timeout_microseconds) == (16, 96_000)
    assert policy.timeout_action == ModelQueuePolicy.REJECT


def test_a_queue_timeout_that_would_break_the_plan_is_not_offered_without_a_warning():
    assert "would miss the SLO at the planned load" in words(f"{EXAMPLE} --advise-batching")
    roomy = words(f"{MODEL} --slo 5s --rate 100 --advise-batching")
    assert "default_timeout_microseconds" in roomy
    assert "would miss the SLO" not in roomy


def test_a_plan_names_the_queue_policy_that_may_have_raised_its_count():
    light = f"{MODEL} --slo 1s --rate 40"
    assert "leaves a free instance idle" in words(f"{light} --max-queue-size 1000")
    assert "leaves a free instance idle" not in words(light)
