from dataclasses import replace

from tests.core.builders import Story, counts, load, pod, policy
from tests.core.plain_fleet import Model, PlainFleet
from warmline.api.reasons import Reason

QUEUED = {"mean_queue_s": 3.0, "mean_latency_s": 3.8}


def test_a_queue_raises_the_count_although_the_model_is_content():
    story = Story(4, profile={"alpha": "1ms", "beta": "10ms", "maxBatchSize": 64, "fixed": True})
    decision = story.run(1, 76, pending=60, **QUEUED)[0]
    assert decision.need.demand_replicas < 1
    assert (decision.desired_replicas, decision.reason) == (5, Reason.QUEUE_PRESSURE)
    assert "requests wait 3s in the queue (240 waiting now)" in decision.explain()


def test_the_pending_gauge_acts_before_queue_time_shows_anything():
    assert Story(4).run(1, 48, pending=100, pending_growth=100)[0].reason is Reason.QUEUE_PRESSURE


def test_queue_time_acts_without_the_gauge_and_says_so():
    decision = Story(4).run(1, 76, pending=None, **QUEUED)[0]
    assert decision.reason is Reason.QUEUE_PRESSURE
    assert "in the queue;" in decision.explain() and "waiting now" not in decision.explain()


def test_one_shortage_is_ordered_once():
    fleet = PlainFleet(Model(), 1, cold_start_s=300)
    decisions = fleet.run(285, 60)
    assert 4 <= decisions[0].desired_replicas <= 5
    assert decisions[-1].desired_replicas <= 6
    assert decisions[-1].ready_replicas == 1


def test_old_pods_working_off_their_queues_order_nothing_more():
    fleet = PlainFleet(Model(), 3, policy(), cold_start_s=120)
    ordered = max(counts(fleet.run(120, 90)))
    assert max(counts(fleet.run(600, 90))) <= ordered + 1


def test_the_backlogs_share_is_bounded():
    pressure = Story(4).run(1, 76, pending=1e6, **QUEUED)[0].need.pressure
    assert pressure.backlog_replicas == 0.25 * pressure.demand_replicas


def test_a_queue_on_one_pod_of_four_is_not_a_shortage():
    story = Story(4)
    pods = story.pods(48)
    pods[0] = pod(0, replace(pods[0].load, pending=100, **QUEUED))
    assert story.see(pods).need.pressure is None


def test_the_batchers_delay_on_an_idle_pod_is_not_a_shortage():
    waiting = load(0.5, 15, mean_queue_s=1.0, mean_latency_s=1.45)
    assert Story(1).see([pod(0, waiting)]).need.pressure is None


def test_a_pause_of_all_pods_at_most_doubles_them():
    story = Story(4)
    story.run(5, 48)
    paused = {"requests": 16, "items": 16, "batches": 1, "mean_compute_s": 14, "mean_latency_s": 15, "pending": 170}
    assert max(counts(story.run(2, 48, count=4, pending_growth=164, **paused))) == 10


def test_one_overloaded_pod_blocks_a_scale_down():
    story = Story(4)
    for _ in range(20):
        decision = story.see([pod("x", load(18, story.now_s + 15, mean_queue_s=5)), *story.pods(0, count=3)])
    assert (decision.desired_replicas, decision.reason) == (4, Reason.QUEUE_PRESSURE)
    assert "pod-x" in decision.note
