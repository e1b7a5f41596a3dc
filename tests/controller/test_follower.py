"""Publish against the HPA's rule, written out. The real one is in e2e/cluster/test_publish.py."""

import pytest

from tests.controller.rig import Rig
from tests.controller.test_budgets import BudgetRig
from warmline.controller.target.follower import Follower, count_to_publish
from warmline.kube.client import Hpa, Workload

HPA = Hpa("follows", 1000)
TARGET = Workload("apps", "Deployment", "detector")


def follow(replicas, published, most=1000):
    return replicas if 0.9 <= published / replicas <= 1.1 else min(most, published)


def path(replicas, wanted, most=1000):
    """The HPA acts on every other tick."""
    follower, counts, hpa = Follower(), [replicas], HPA._replace(max_replicas=most)
    for tick in range(8):
        seen = follower.count_to_decide_from(counts[-1], 15, 15 * tick)
        asked = seen if tick else wanted
        follower.publish(asked, count_to_publish(counts[-1], asked, most, hpa), hpa, 15 * tick)
        if tick % 2 and (count := follow(counts[-1], follower.published, most)) != counts[-1]:
            counts.append(count)
    return counts, follower


def test_any_step_ends_at_the_wanted_count_and_never_goes_below_it():
    for replicas in range(1, 120):
        for wanted in range(max(1, replicas - 14), replicas + 15):
            counts, follower = path(replicas, wanted)
            assert (counts[-1], min(counts)) == (wanted, min(replicas, wanted))
            assert follower.finding(HPA, 120).reason == "Followed"


def test_a_small_step_goes_by_the_least_count_that_the_hpa_acts_on():
    assert (path(20, 21)[0], path(20, 19)[0], path(5, 6)[0]) == ([20, 24, 21], [20, 23, 19], [5, 6])
    assert count_to_publish(20, 21, 100, HPA._replace(up_tolerance=0, down_tolerance=0)) == 21


def test_no_step_passes_the_limit():
    assert (path(20, 21, most=21)[0], path(20, 21, most=22)[0], path(20, 19, most=21)[0]) == ([20, 21], [20, 22], [20])
    assert count_to_publish(20, 21, 21, HPA) == 21
    assert count_to_publish(20, 19, 19, HPA, is_cut=True) == 17


@pytest.mark.parametrize(("gpus", "published"), [(48, [24, 24]), (45, [21, 24]), (42, [21, 21])])
def test_the_higher_count_is_taken_from_the_budget(gpus, published):
    rig = BudgetRig(high=(20, 20), low=(20, 20))
    rig.autoscalers = {Workload("apps", "Deployment", name): HPA for name in rig.counts}
    rig.declare(gpus, {"namespaces": ["high", "low"]})
    rig.run()
    for name in rig.counts:
        rig.add(name, name, mode="Publish", minWarmReplicas=21)
    rig.run()
    assert sorted(each["publishedReplicas"] for each in rig.statuses.values()) == published


def publishing(replicas=1, hpa=HPA, **fields):
    rig = Rig("detector", mode="Publish", **fields)
    rig.replicas, rig.autoscalers = replicas, {TARGET: hpa} if hpa else {}
    return rig


def run(rig, ticks):
    for _ in range(ticks):
        rig.now_s += 10
        rig.tick()


GAUGE = 'warmline_published_replicas{policy="detector",namespace="ml"} '


def test_it_publishes_and_writes_nothing_and_measures_the_delay():
    rig = publishing(minWarmReplicas=3)
    run(rig, 2)
    assert (f"{GAUGE}3.0" in rig.metrics(), rig.writes, rig.condition("detector", "SoleWriter")[0]) == (
        True,
        [],
        "True",
    )
    assert rig.statuses["detector"]["coldStart"]["followerDelay"] == "30s"
    rig.replicas = 3
    run(rig, 2)
    assert rig.statuses["detector"]["coldStart"]["followerDelay"] == "20s"
    assert rig.events.count(("detector", "WarmMinimum")) == 1


def test_a_count_that_is_not_followed_is_reported_until_it_is():
    rig = publishing(minWarmReplicas=3)
    run(rig, 12)
    assert rig.condition("detector", "CountFollowed") == ("False", "NotFollowed")
    assert (rig.statuses["detector"]["currentReplicas"], f"{GAUGE}3.0" in rig.metrics()) == (1, True)
    assert rig.events.count(("detector", "WarmMinimum")) == 1
    rig.replicas = 3
    run(rig, 1)
    assert rig.condition("detector", "CountFollowed") == ("True", "Followed")


def test_only_this_mode_has_the_gauge_and_only_while_it_decides():
    active, failing = Rig("detector"), publishing()
    run(active, 1)
    run(failing, 1)
    assert (GAUGE in active.metrics(), GAUGE in failing.metrics()) == (False, True)
    failing.on_get_scale["detector"] = lambda: 1 / 0
    run(failing, 1)
    assert GAUGE not in failing.metrics()


@pytest.mark.parametrize(("hpa", "published"), [(HPA, 1), (None, 1), (HPA._replace(is_from_keda=True), 0)])
def test_only_keda_may_follow_to_zero(hpa, published):
    schedule = {"cron": "0 0 29 2 *", "timeZone": "UTC", "duration": "1m", "minWarmReplicas": 1}
    rig = publishing(1 if published else 0, hpa, minWarmReplicas=0, schedules=[schedule])
    run(rig, 1)
    assert f"{GAUGE}{published}.0" in rig.metrics()
    assert rig.condition("detector", "AbleToWake")[1] == ("FollowerCannotWake" if published else "Scheduled")
