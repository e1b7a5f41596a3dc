import random
from dataclasses import replace
from itertools import groupby

import pytest

from tests.core.builders import Story, counts, pod
from warmline.api.reasons import ConditionType
from warmline.controller.target.gpu_findings import gpu_findings
from warmline.core.observation import GpuReading

EVEN, STRAGGLER = (0.6, 0.6, 0.6, 0.6), (0.45, 0.45, 0.98, 0.45)
HEALTHY = "GPUsKeepPace"


def gpus(activities, odd=2, **fault):
    return [{"activity": activity} | (fault if index == odd else {}) for index, activity in enumerate(activities)]


def run(story, ticks, first, others=None, requests_per_s=36):
    """`first` is the first pod's GPUs, or a function that gives them; `others` likewise for the rest."""
    decisions = []
    for _ in range(ticks):
        pods = []
        for number, plain in enumerate(story.pods(requests_per_s)):
            own = (gpus(EVEN) if others is None else others) if number else first
            own = own() if callable(own) else own
            readings = tuple(GpuReading(plain.name, f"GPU {index}", **each) for index, each in enumerate(own))
            known = [gpu.activity for gpu in readings if gpu.activity is not None]
            pods.append(replace(plain, gpus=readings, engine_activity=sum(known) / len(known) if known else None))
        decisions.append(story.see(pods))
    return decisions


def fixed(replicas=3, **fields):
    return Story(replicas, minWarmReplicas=replicas, maxReplicas=replicas, **fields)


def finding(story, decision, steers=True):
    return gpu_findings(story.spec, decision, steers=steers).get(ConditionType.GPUS_HEALTHY)


def reasons(story, decisions):
    return [reason for reason, _ in groupby(getattr(finding(story, each), "reason", None) for each in decisions)]


@pytest.mark.parametrize(
    ("own", "reason", "words"),
    [
        (gpus(STRAGGLER), "GPUImbalance", "% active, while the replica's other GPUs"),
        (gpus((0.9, 0.9, 0.0, 0.9)), "GPUImbalance", "% active"),
        (gpus(EVEN, throttles=("hardware thermal",)), "GPUThrottled", "is throttled (hardware thermal)"),
        (gpus(EVEN, clock_share=0.5), "GPUThrottled", "50% of the clock speed"),
        (gpus(STRAGGLER, xid=79), "XidError", "XID 79"),
    ],
)
def test_a_bad_gpu_is_named_once_with_its_pod_and_cleared_once(own, reason, words):
    story = fixed()
    before, during, after = run(story, 20, gpus(EVEN)), run(story, 40, own), run(story, 60, gpus(EVEN))
    assert [each for each in reasons(story, before + during + after) if each != "GPUImbalance" or each == reason] == [
        HEALTHY,
        reason,
        HEALTHY,
    ]
    [message] = {finding(story, decision).message for decision in during[-10:]}
    assert message.startswith("GPU 2 of the pod pod-0 ")
    assert words in message


def test_the_named_replica_goes_first_though_the_load_that_showed_its_fault_has_gone():
    story, unmarked = Story(6, maxReplicas=6), Story(6, maxReplicas=6)
    run(story, 40, gpus(STRAGGLER), requests_per_s=85)
    run(unmarked, 40, gpus(EVEN), requests_per_s=85)
    idle = gpus([0.05] * 4)
    decisions, usual = (run(each, 120, idle, idle, requests_per_s=2) for each in (story, unmarked))
    first = next(decision for decision in decisions if decision.removal_order)
    assert first.removal_order[0] in first.outliers.gpus.named
    assert counts(decisions) == counts(usual)


def test_a_bad_gpu_outranks_a_younger_pod_with_less_in_flight():
    story = Story(3)
    for _ in range(200):
        pods = story.pods(3)
        faulty = replace(pods[-1], gpus=(GpuReading(pods[-1].name, "GPU 0", xid=48),))
        faulty = replace(faulty, load=replace(faulty.load, pending=1))
        if order := story.see([*pods[:-1], faulty]).removal_order:
            break
    assert order == ("2", "0", "1")


@pytest.mark.parametrize("replicas", [1, 2, 5])
def test_pipeline_stages_that_differ_by_design_are_no_fault(replicas):
    story, stages = fixed(replicas), gpus((0.9, 0.5, 0.5, 0.3))
    assert reasons(story, run(story, 100, stages, stages)) == [HEALTHY]


def test_a_lone_replica_is_judged_by_its_own_past():
    story = fixed(1)
    decisions = run(story, 20, gpus(EVEN)) + run(story, 40, gpus(STRAGGLER))
    assert reasons(story, decisions) == [HEALTHY, "GPUImbalance"]


def test_an_idle_gpus_low_clock_is_no_fault():
    story = fixed()
    assert reasons(story, run(story, 60, gpus([0.02] * 4, clock_share=0.1, throttles=("software thermal",)))) == [
        HEALTHY
    ]


def point_readings(rng, activities):
    """Each is all or nothing, and is repeated for two ticks, as DCGM's are at worst."""

    def readings():
        while True:
            yield from [gpus([float(rng.random() < activity) for activity in activities])] * 2

    return readings().__next__


@pytest.mark.parametrize(("seed", "activity", "shards"), [(1, 0.4, 2), (2, 0.6, 4), (3, 0.8, 8)])
def test_point_readings_name_no_healthy_gpu_in_two_hours(seed, activity, shards):
    story, rng = fixed(2), random.Random(seed)
    first, other = (point_readings(rng, [activity] * shards) for _ in range(2))
    assert reasons(story, run(story, 480, first, other)) == [HEALTHY]


def test_a_fault_that_comes_and_goes_does_not_flap():
    story, hot = fixed(), gpus(EVEN, throttles=("software thermal",))
    brief = [each for _ in range(10) for each in run(story, 2, hot) + run(story, 6, gpus(EVEN))]
    assert reasons(story, brief) == [HEALTHY]
    mostly = [each for _ in range(10) for each in run(story, 6, hot) + run(story, 2, gpus(EVEN))]
    assert reasons(story, mostly) == [HEALTHY, "GPUThrottled"]


def test_a_failed_scrape_changes_nothing_and_a_lost_exporter_is_unknown():
    story = fixed()
    story.told = {"gpus_per_replica": 4.0}
    run(story, 40, gpus(STRAGGLER))
    assert reasons(story, run(story, 2, [], []) + run(story, 5, gpus(STRAGGLER))) == ["GPUImbalance"]
    assert reasons(story, run(story, 30, [], []))[-1] == "NoGPUMetrics"


def test_an_xid_error_is_named_though_it_has_stopped_the_server():
    story, down = fixed(), pod("down", ready=False)
    broken = replace(down, gpus=(GpuReading("pod-down-1", "GPU 0", xid=79),))
    decisions = [story.see([*story.pods(20, count=2), each]) for each in (broken, down, broken, *[down] * 10)]
    assert reasons(story, decisions) == ["XidError", None]


def test_a_replica_on_one_gpu_carries_the_condition_only_for_a_fault_or_a_shared_gpu():
    story = fixed()
    decisions = run(story, 5, [], []) + run(story, 2, gpus([0.5], 0, xid=48), []) + run(story, 20, [], [])
    assert reasons(story, decisions) == [None, "XidError", None]
    assert not story.state.outliers.gpus.replicas
    shared = gpus([None], 0, is_shared=True)
    assert reasons(story, run(story, 20, shared, shared)) == ["SharedGPU"]


@pytest.mark.parametrize(
    ("kind", "steers", "words"),
    [
        ("Deployment", True, "removes such a pod first at the next scale-down"),
        ("Deployment", False, "steerScaleDown is off"),
        ("StatefulSet", True, "removes its highest ordinal"),
    ],
)
def test_the_message_says_whether_the_replica_will_go(kind, steers, words):
    story = fixed(scaleTargetRef={"kind": kind, "name": "detector"})
    assert words in finding(story, run(story, 1, gpus(EVEN, xid=79))[-1], steers).message
