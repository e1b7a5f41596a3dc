"""Scaling on tokens, over real vLLM. Its device is a stand-in that sleeps."""

import re

import pytest

from e2e.cluster.watching import all_scalings, eventually, next_requests, path
from e2e.cluster.waves import Wave
from e2e.testbed.llm.pods import vllm_options
from e2e.testbed.llm.server import LanguageModel
from e2e.testbed.load import Completions
from e2e.testbed.machine import why_no_mounted_tools
from e2e.testbed.tiers import skip_if

pytestmark = [pytest.mark.wave(Wave.STAND_INS), skip_if(why_no_mounted_tools())]

CHAT = LanguageModel(step_s=0.02, prefill_token_s=0.00025, decode_token_s=0.0005, step_tokens=2048)
REQUESTS_PER_S, OUTPUT_TOKENS = 8, 10


def start(scene, prompt_tokens, slo):
    """One replica under a steady load, whose speed has been learned and found to be enough."""
    workload = scene.workload(**vllm_options(CHAT))
    load = scene.load(workload, "vllm:num_requests_running")
    load.play([(0, REQUESTS_PER_S)], completions=Completions(prompt_tokens, OUTPUT_TOKENS))
    next_requests(load, 4 * REQUESTS_PER_S)
    spec = {"server": {"type": "vllm", "model": CHAT.name}, "slo": slo | {"percentile": 95}}
    spec |= {"scaleDown": {"delay": "20s"}}
    # Few, since each start takes a core from the other tests for some ten seconds.
    policy = scene.policy(workload, max_replicas=3, more_spec=spec)
    eventually(lambda: "prefillTokensPerSecond" in policy.status().get("capacity", {}), "the speed to be learned")
    for request in next_requests(load, 10 * REQUESTS_PER_S):
        assert request.succeeded
        assert CHAT.step_s < request.first_token_s < request.latency_s
    # The first samples are few, and may have asked for a spare.
    eventually(lambda: workload.replicas() == 1, "one replica to be enough", 240)
    return workload, load, policy


def objectives(policy):
    return {each["name"]: each for each in policy.status()["slo"]["objectives"]}


def wait_until_bound_by_first_token(policy, replicas):
    def is_bound():
        status = policy.status()
        return status["slo"].get("binding") == "timeToFirstToken" and policy.workload.ready_replicas() >= replicas

    eventually(is_bound, f"{replicas} Ready replicas, with the time to first token binding")


def wait_for_a_rise(policy, is_its_message):
    """An early spare may be ordered at any time, so a rise is known by its arithmetic."""

    def rises():
        return [each for each in all_scalings(policy) if each.after > each.before and is_its_message(each.message)]

    eventually(rises, "a scale-up for that cause")
    return rises()[0]


def offered_tokens_per_s(message):
    return max(map(float, re.findall(r"([\d.]+) tokens/s(?! per replica)", message)), default=0)


def test_a_tighter_ttft_adds_replicas(scene):
    slo = {"timeToFirstToken": "5s", "timePerOutputToken": "5s", "latency": "1m"}
    workload, _, policy = start(scene, 100, slo)
    eventually(lambda: policy.status()["slo"].get("binding") == "throughput", "no objective to bind")

    policy.change({"slo": {"timeToFirstToken": "100ms"}})
    wait_until_bound_by_first_token(policy, 2)
    # The load has not changed, and nothing queues for long: only the histogram can have asked for them.
    rise = wait_for_a_rise(policy, lambda message: "set by time to first token" in message)
    assert rise.reason in ("Demand", "MaxReplicas")
    seen = objectives(policy)
    assert seen["timeToFirstToken"]["capacityItemsPerSecond"] < seen["timePerOutputToken"]["capacityItemsPerSecond"]
    assert (seen["timePerOutputToken"]["attainmentPercent"], seen["latency"]["attainmentPercent"]) == (100, 100)
    scene.record(f"{path(all_scalings(policy))}; {workload.ready_replicas()} Ready; {policy.decision()['message']}")


def test_longer_prompts_add_replicas(scene):
    _, load, policy = start(scene, 50, {"timeToFirstToken": "500ms"})
    # The requests' tokens go from 480 a second to 3,280.
    assert policy.decision()["demandItemsPerSecond"] < 1800

    load.play([(0, REQUESTS_PER_S)], completions=Completions(400, OUTPUT_TOKENS))
    wait_for_a_rise(policy, lambda message: offered_tokens_per_s(message) > 1000)
    wait_until_bound_by_first_token(policy, 2)
    eventually(lambda: policy.decision()["promptTokensPerRequest"] == pytest.approx(400, rel=0.15), "the new length")
    eventually(lambda: policy.decision()["demandItemsPerSecond"] > 1800, "demand to follow the tokens")
    capacity = policy.status()["capacity"]
    assert capacity["prefillTokensPerSecond"] == pytest.approx(1 / CHAT.prefill_token_s, rel=0.5)
    scene.record(f"{path(all_scalings(policy))}; {capacity}; {policy.decision()['message']}")
