"""Pods go, in a scale-down or a rollout, and no request fails."""

import yaml

from e2e.cluster.watching import (
    eventually,
    hold_steady,
    next_requests,
    path,
    settled_condition,
    wait_for_demand,
    writes,
)
from e2e.testbed.cluster import CHECKOUT
from e2e.testbed.model import Model
from e2e.testbed.wait import wait_for

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"


def test_the_least_useful_pod_goes(scene):
    # A request takes over a second, so a pod that goes has several in hand.
    workload, load = scene.deploy(Model(beta_s=0.8, max_batch_size=32))
    # Left to itself, a Deployment keeps its oldest pod to the last.
    [oldest] = workload.pod_names()
    workload.scale(5)
    workload.wait_until_ready()
    start_s = load.play([(0, 15)], weights={oldest: 0.02})
    next_requests(load, 60)
    profile = {"alpha": "10ms", "beta": "800ms", "maxBatchSize": 32, "fixed": True}
    policy = scene.policy(workload, latency="5s", min_warm_replicas=2, more_spec={"profile": profile})
    seen_going_s, costs = {}, {}

    def three_are_going():
        for pod in workload.pods():
            name = pod["metadata"]["name"]
            if "deletionTimestamp" in pod["metadata"] and name not in seen_going_s:
                seen_going_s[name] = load.report().now_s
                costs[name] = int(pod["metadata"].get("annotations", {}).get(DELETION_COST, 0))
        return len(seen_going_s) >= 3

    wait_for(three_are_going, "a scale-down to two", timeout_s=240, interval_s=0.3)
    eventually(lambda: len(workload.pods()) == 2, "the pods to be gone")
    next_requests(load, 15)

    requests = load.report().since(start_s)
    drained = [sent for sent in requests if sent.due_s + sent.latency_s > seen_going_s.get(sent.pod, float("inf"))]
    scene.record(f"{path(policy.scalings())}; {len(drained)} of {len(requests)} requests ended on a leaving pod")
    assert next(iter(seen_going_s)) == oldest
    assert all(cost < 0 for cost in costs.values()), costs
    assert drained, "there was no request to lose"
    assert [sent for sent in requests if not sent.succeeded] == []


def test_pods_that_cannot_drain_are_named(scene):
    example = next(yaml.safe_load_all((CHECKOUT / "examples" / "triton-deployment.yaml").read_text()))
    pod = example["spec"]["template"]["spec"]
    [container] = pod["containers"]
    as_in_the_example = {
        "container": {
            "args": [flag for flag in container["args"] if not flag.startswith("--model-repository")],
            "readinessProbe": container["readinessProbe"],
            "lifecycle": container["lifecycle"],
        },
        "pod": {"terminationGracePeriodSeconds": pod["terminationGracePeriodSeconds"]},
    }
    cases = {
        "testbed": {},
        "example": as_in_the_example,
        "no-probe": {"container": {"readinessProbe": None}},
        "no-pause": {"container": {"lifecycle": None}},
        "no-grace": {"pod": {"terminationGracePeriodSeconds": 2}},
    }
    found = {}
    for name, settings in cases.items():
        workload = scene.workload(Model(), name=name, **settings)
        policy = scene.policy(workload)
        condition = settled_condition(policy, "DrainsCleanly")
        found[name] = condition["status"] == "True" or condition["reason"]
        policy.change({"mode": "Paused"})
        workload.scale(0)  # One at a time, to leave the CPU to the other tests.

    assert found == {
        "testbed": True,
        "example": True,
        "no-probe": "NoReadinessProbe",
        "no-pause": "NoPreStopPause",
        "no-grace": "GracePeriodTooShort",
    }


def test_a_rollout_beside_a_namesake(scene):
    # Both serve a model of the same name. One pod can do 33 requests a second at best.
    rolling, load = scene.deploy(name="detector", replicas=2)
    namesake, its_load = scene.deploy(name="detector-v2")
    start_s = hold_steady(load, 40)
    hold_steady(its_load, 20)
    policy, its_policy = scene.policy(rolling, latency="2s"), scene.policy(namesake, latency="2s")
    wait_for_demand(policy, 40)
    wait_for_demand(its_policy, 20)
    old_pods, its_demands = rolling.pod_names(), []

    def is_replaced():
        its_demands.append(its_policy.decision().get("demandItemsPerSecond", 0))
        return not old_pods & {pod["metadata"]["name"] for pod in rolling.pods()}

    rolling.roll_out()
    eventually(is_replaced, "the rollout to end", 180)
    next_requests(load, 600)
    wait_for_demand(policy, 40)
    eventually(
        lambda: all(each.status()["readyReplicas"] == len(each.workload.pods()) for each in (policy, its_policy)),
        "each policy to count its own pods alone",
    )

    eventually(lambda: len(policy.scalings()) == writes(rolling) - 1, "an Event for each change but the rollout")
    counts = [2, *(step.after for step in policy.scalings())]
    scene.record(f"replicas {counts}; the namesake's demand was at most {max(its_demands)}")
    assert min(counts) == 2
    assert max(its_demands) < 35, "one pod of the other would add 20"
    assert [sent for sent in load.report().since(start_s) if not sent.succeeded] == []
