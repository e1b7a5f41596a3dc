"""At a constant request rate, the queue and the item count each move the replicas."""

from e2e.cluster.watching import all_scalings, eventually, hold_steady, next_requests, path, wait_for_demand
from e2e.testbed.load import attainment
from e2e.testbed.model import Model


def test_a_slower_model_adds_replicas(scene):
    # Summaries off, as in a default Triton. The SLO is loose enough for the slowed model to meet it.
    workload, load = scene.deploy(Model(summaries=False), replicas=2)
    hold_steady(load, 50)
    policy = scene.policy(workload, latency="2s", max_replicas=8)
    wait_for_demand(policy, 50)
    next_requests(load, 600)
    earlier, before = len(all_scalings(policy)), workload.replicas()
    assert before <= 3

    # A pod can now do 11 requests a second at best.
    load.hold(50, slowdown=3)
    eventually(lambda: workload.ready_replicas() >= 5, "enough pods for the slower model")
    scalings = all_scalings(policy)[earlier:]
    scene.record(path(scalings))
    assert "QueuePressure" in [step.reason for step in scalings if step.after > step.before]
    eventually(lambda: attainment(next_requests(load, 400), 2) >= 0.99, "the SLO to hold again")


def test_more_items_a_request_add_replicas(scene):
    workload, load = scene.deploy()
    hold_steady(load, 18)
    policy = scene.policy(workload, latency="1s", max_replicas=8)
    demand_before = wait_for_demand(policy, 18)
    next_requests(load, 300)
    assert workload.replicas() <= 2

    # Two pods can do 67 items a second at best.
    load.hold(18, items=4)
    eventually(lambda: workload.ready_replicas() >= 3, "enough pods for four times the items")
    demand_after = wait_for_demand(policy, 72)
    scene.record(f"demand {demand_before} -> {demand_after} items/s; {path(all_scalings(policy))}")


def test_a_capped_queue_adds_replicas(scene):
    # So short a queue never threatens the SLO, and what Triton refuses is in none of its counters.
    workload, load = scene.deploy(Model(max_queue_size=4))
    hold_steady(load, 40)
    assert attainment(next_requests(load, 200), 2) < 0.7
    policy = scene.policy(workload, latency="2s", max_replicas=8)

    eventually(lambda: attainment(next_requests(load, 200), 2) >= 0.95, "enough pods for few refusals", 180)
    scene.record(path(all_scalings(policy)))
