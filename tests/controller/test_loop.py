"""The loop's own faults, on a clock that the test moves. Its work against a real API server is tested in e2e/."""

import re
import threading
from pathlib import Path
from unittest.mock import patch

from prometheus_client.parser import text_string_to_metric_families

from tests.controller.rig import Rig
from warmline.controller.learning import state
from warmline.controller.metrics.budget_series import BUDGET_GAUGES
from warmline.controller.metrics.readings import POLICY_GAUGES
from warmline.kube.client import Hpa, Workload
from warmline.prometheus.collector import Signals


def stuck(rig, name):
    return rig.condition(name, "Stuck")[0]


def test_a_policy_that_raises_is_stuck_and_the_others_go_on():
    rig = Rig("broken", "fine")
    rig.on_get_scale["broken"] = lambda: 1 / 0
    rig.tick()
    assert (stuck(rig, "broken"), stuck(rig, "fine"), rig.loop.problems()) == ("True", "False", [])
    assert '{policy="broken",namespace="ml",type="Stuck",status="True",reason="PolicyStuck"} 1.0' in rig.metrics()
    rig.on_get_scale.clear()
    rig.tick()
    assert stuck(rig, "broken") == "False"


def test_history_is_told_while_the_ticks_queries_fail():
    rig = Rig()
    for name in ("a", "b"):
        rig.add(name, namespace=name)
    for error in ("too slow", None):
        rig.collect = lambda *_, error=error: Signals(error=error)
        rig.tick()
        assert rig.is_overloaded == bool(error)


def test_a_policy_that_hangs_is_stuck_and_the_others_go_on():
    rig, release = Rig("hung", "fine"), threading.Event()
    rig.on_get_scale["hung"] = release.wait
    fine = rig.index.policies()[1].ref
    try:
        for _ in range(3):
            rig.tick(until=lambda: rig.loop.workers.by_policy[fine].last_done_s == rig.now_s and "fine" in rig.statuses)
            rig.now_s += 20
        rig.tick(until=lambda: "hung" in rig.statuses)
        assert (stuck(rig, "hung"), stuck(rig, "fine"), rig.loop.problems()) == ("True", "False", [])
    finally:
        release.set()
        rig.runner.close()


def test_a_namespace_whose_policies_all_hang_leaves_threads_for_the_others():
    rig, release = Rig(), threading.Event()
    for number in range(40):
        rig.add(f"hung-{number}", namespace="a")
        rig.on_get_scale[f"hung-{number}"] = release.wait
    try:
        rig.tick(until=lambda: rig.calls["get_scale"])
        rig.add("fine", namespace="b")
        rig.tick(until=lambda: rig.statuses)
        assert set(rig.statuses) == {"fine"}
    finally:
        release.set()
        rig.runner.close()


def test_a_quiet_policy_is_written_once_in_five_minutes_with_its_state_and_its_scale_is_seldom_read():
    rig = Rig("quiet", tick="15s")
    rig.add_pod("pod")
    written_at_s = []
    for _ in range(48):
        rig.statuses.clear()
        rig.tick()
        written_at_s += [rig.now_s for status in rig.statuses.values() if status["savedState"]["version"] == 2]
        rig.now_s += 15
    assert written_at_s == [0, 300, 600]
    assert rig.calls["get_scale"] <= 7


def test_a_write_is_decided_from_the_count_as_it_is_now_and_not_as_remembered():
    rig = Rig("fine")
    rig.add_pod("pod")
    rig.tick()
    rig.replicas = 5
    rig.add("fine", minWarmReplicas=3)
    rig.tick()
    assert (rig.writes, rig.statuses["fine"]["currentReplicas"]) == ([], 5)


def test_an_hpa_that_came_since_the_last_listing_stops_the_very_next_write():
    rig = Rig("fine")
    rig.tick()
    rig.autoscalers[Workload("apps", "Deployment", "fine")] = Hpa("keda-hpa-fine", 9)
    rig.add("fine", minWarmReplicas=3)
    rig.tick()
    assert (rig.writes, rig.condition("fine", "SoleWriter")) == ([], ("False", "HorizontalPodAutoscaler"))


def test_a_tick_that_writes_proposes_once():
    rig = Rig("fine")
    rig.add_pod("a")
    rig.tick()
    rig.add("fine", minWarmReplicas=3)
    with patch.object(state, "propose", wraps=state.propose) as propose:
        rig.tick()
    assert (rig.writes, propose.call_count) == ([("fine", 3)], 1)


def test_a_policy_that_stands_down_takes_over_soon_after_the_hpa_goes():
    rig = Rig("fine", minWarmReplicas=3)
    rig.autoscalers[Workload("apps", "Deployment", "fine")] = "old"
    rig.tick()
    assert rig.writes == []
    rig.autoscalers.clear()
    rig.now_s += 5
    rig.tick()
    assert rig.writes == [("fine", 3)]


def test_its_own_writes_whose_answers_were_lost_are_not_taken_for_a_rivals():
    rig = Rig("fine")
    for rig.loses_answers, replicas in zip([False, True] * 3, range(2, 8), strict=True):
        rig.add("fine", minWarmReplicas=replicas)
        rig.tick()
        rig.replicas = replicas
    rig.tick()
    assert (len(rig.writes), rig.condition("fine", "SoleWriter")[0]) == (6, "True")


def test_a_standby_writes_and_serves_nothing_until_it_leads():
    rig = Rig("fine", minWarmReplicas=3)
    rig.leadership.is_leader = False
    for _ in range(3):
        assert rig.loop.why_not_ready() is not None
        rig.tick()
    assert (rig.writes, rig.statuses, rig.events, rig.loop.why_not_ready()) == ([], {}, [], None)
    assert "fine" not in rig.metrics()
    rig.leadership.is_leader = True
    rig.tick()
    assert rig.writes == [("fine", 3)]


def test_saved_state_that_cannot_be_read_is_kept_aside_even_beside_a_status_of_another_shape():
    saved = {"version": 3, "data": "from a later release"}
    rig = Rig("fine", minWarmReplicas=3, status={"savedState": saved, "conditions": "reshaped"})
    rig.tick()
    assert rig.condition("fine", "StateRestored") == ("False", "NewerVersion")
    assert (rig.statuses["fine"]["setAsideState"], rig.writes) == (saved, [("fine", 3)])


def test_health_fails_when_the_loop_stops():
    rig = Rig()
    rig.tick()
    rig.now_s += 60
    assert rig.loop.problems() == ["the main loop has not completed a tick for 1m"]


def test_health_fails_when_a_watch_does_not_report_our_own_write():
    rig = Rig("fine")
    for _ in range(2):
        rig.now_s += 200
        rig.tick()
    assert rig.loop.problems() == ["the watch on policies has stopped"]


def test_an_api_server_that_is_away_is_no_ill_health_and_reports_are_made_up_afterwards():
    rig = Rig("fine")
    rig.is_away = True
    for _ in range(2):
        rig.now_s += 200
        rig.tick()
    assert (rig.loop.problems(), rig.statuses) == ([], {})
    rig.is_away = False
    rig.tick()
    assert rig.statuses["fine"]["lastDecision"]["reason"] == "PodsNotReady"
    assert rig.events == [("fine", "PodsNotReady")]


def test_a_policy_that_changed_or_went_behind_the_watchs_back_gets_no_write():
    for generation, writes, policies in ((1, [("fine", 3)], 1), (2, [], 1), (None, [], 0)):
        rig = Rig("fine", minWarmReplicas=3)
        rig.generation = generation
        rig.tick()
        assert (rig.writes, len(rig.index.policies())) == (writes, policies)


def test_a_deleted_policys_series_go_with_it():
    rig = Rig("fine")
    rig.tick()
    assert 'warmline_desired_replicas{policy="fine",namespace="ml"} 1.0' in rig.metrics()
    rig.index.forget_policy(rig.index.policies()[0].ref)
    rig.tick()
    assert "fine" not in rig.metrics()


def test_the_manual_lists_just_the_metrics_that_there_are():
    exported = set(re.findall(r"# TYPE (warmline_\w+)", Rig().metrics()))
    assert {f"warmline_{name}" for name in POLICY_GAUGES} < exported
    page = (Path(__file__).parents[2] / "docs/reference/metrics.md").read_text()
    listed = set(re.findall(r"^\| `(warmline_(?!agent_)\w+)`", page, re.M))
    assert listed == exported | {f"warmline_{name}" for name in BUDGET_GAUGES}


def test_the_help_of_a_metric_names_its_own_labels():
    rig = Rig("fine")
    for _ in range(3):
        rig.tick()
    families = [each for each in text_string_to_metric_families(rig.metrics()) if each.name.startswith("warmline_")]
    assert any(each.name == "warmline_condition" and each.samples for each in families)
    for family in families:
        named = set(re.findall(r"\w+", family.documentation.partition(" Labels: ")[2]))
        assert all(set(each.labels) - {"namespace", "policy"} == named for each in family.samples), family.name
