"""What `warmline explain` says of statuses that the real decision made."""

import math
import re
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from tests.core.builders import Story, pod
from tests.core.test_zero import Sleeper
from tests.core.tokens.story import TokenStory
from tests.docs.transcripts import transcript_of
from tests.tools.explain.told import Told
from warmline.api.reasons import ConditionType, Reason
from warmline.cli.main import app
from warmline.controller.outcome import Fault, Finding
from warmline.core.grant import Cut, Grant
from warmline.core.observation import SignalProblem
from warmline.tools.explain.answer import as_news

QUEUE = {"mean_queue_s": 3, "mean_latency_s": 3.8, "pending": 50}


def told_of(replicas, ticks, requests_per_s, load=None, told=None, **fields):
    story = Story(replicas, **fields)
    story.told, result = told or {}, Told(story)
    story.run(ticks, requests_per_s, **(load or {}))
    return result


def reasons(told, later_s=0):
    return [each["reason"] for each in told.figures(later_s)["problems"]]


def test_a_policy_that_has_seen_too_little_says_so():
    told = told_of(1, 1, 0.2, profile=None)
    assert told.text().splitlines()[0] == "deployment/detector stays at 1 replica: Learning"
    assert "until enough traffic has been measured" in told.steps()["decided"][1]


def test_the_manuals_example_is_what_a_morning_ramp_comes_to():
    told = told_of(8, 1, 100, told={"gpus_per_replica": 1}, profile=None, maxReplicas=16, spike={"percent": 20})
    for tick in range(280):
        told.story.run(1, 100 * 1.003**tick)
    told.events.clear()
    transcript_of("docs/operating.md", "warmline explain detector").check(told.text(12, width=100), 0)


def test_the_steps_add_up_to_the_decisions_own_count_on_every_tick():
    told, seen = told_of(2, 0, 0, maxReplicas=20), set()
    for tick in range(150):
        rate = 60 + 50 * math.sin(tick / 8)
        decision = told.story.run(1, rate, **(QUEUE if 40 < tick < 44 else {}))[0]
        steps = {name: replicas for name, (replicas, _) in told.steps().items()}
        total = steps["demand"] + steps["headroom"]
        by_hand = {max(1, steps.get("queue", 0), math.ceil(total + rounding)) for rounding in (-0.011, 0.011)}
        assert steps["needed"] in by_hand
        assert steps["decided"] == decision.desired_replicas
        shown = re.match(r"([\d.]+) req/s / ([\d.]+)", told.steps()["demand"][1])
        if steps.get("queue") == steps["needed"]:
            assert shown is None, "the message gives the queue's own figure for the load"
        else:
            assert float(shown[1]) / float(shown[2]) == pytest.approx(steps["demand"], rel=0.02)
        seen.add(decision.reason)
    assert seen >= {Reason.DEMAND, Reason.QUEUE_PRESSURE, Reason.EXCESS_CAPACITY, Reason.SCALE_DOWN_DELAYED}


def test_other_models_count_for_half_the_fleet_at_most_as_in_the_decision():
    steps = told_of(6, 30, 20, load={"other_busy_share": 1.0}, mode="Shadow").steps()
    total = steps["demand"][0] + 3 + steps["headroom"][0]
    assert steps["other models"][0] == 6
    assert steps["needed"] == (math.ceil(total), f"{total:.2f} rounded up, with other models counted as 3")


SCHEDULE = {"cron": "0 0 * * *", "duration": "2h", "minWarmReplicas": 5, "timeZone": "UTC"}


@pytest.mark.parametrize(
    ("replicas", "ticks", "fields", "answer", "decided"),
    [
        (2, 1, {}, "went from 2 to 4 replicas: Demand", "no limit applies"),
        (2, 1, {"told": {"gpus_per_replica": 8}}, "went from 2 to 4 replicas (32 GPUs): Demand", "no limit"),
        (12, 30, {"mode": "Shadow"}, "has 12, and would go to 4 replicas: ExcessCapacity", "no limit"),
        (4, 3, {"mode": "Shadow"}, "would stay at 4 replicas: Steady", "no limit"),
        (12, 3, {}, "stays at 12 replicas: ScaleDownDelayed", "no scale-down until fewer replicas have been enough"),
        (6, 3, {"mode": "Paused"}, "stays at 6 replicas: Paused", "held: the policy is paused"),
        (
            4,
            3,
            {"schedules": [SCHEDULE]},
            "stays at 5 replicas: Schedule",
            "keeps at least 5 replicas Ready from Thu 00:00",
        ),
    ],
)
def test_the_answer_comes_first(replicas, ticks, fields, answer, decided):
    told = told_of(replicas, ticks, 52, **fields)
    assert told.text().splitlines()[0] == f"deployment/detector {answer}"
    assert decided in told.steps()["decided"][1]
    assert set(reasons(told)) <= {"SLOMissed"}


def test_a_budgets_cut_is_one_problem_with_its_fix():
    told = told_of(2, 0, 0, told={"grant": Grant("gpus", 2, Cut.DEMAND)})
    told.findings[ConditionType.WITHIN_BUDGET] = Finding("False", "DemandCut", "the GPUBudget gpus gives 2")
    told.story.run(2, 52)
    assert reasons(told) == ["SLOMissed", "DemandCut"]
    assert "To do: raise the GPUBudget" in told.text()
    assert told.steps()["needed"][0] == 4
    assert told.steps()["decided"][1].startswith("the GPUBudget 'gpus' gives 2 of the 4 replicas wanted")


def test_an_slo_out_of_reach_is_one_problem():
    told = told_of(4, 10, 20, slo={"latency": "100ms"})
    assert told.figures()["slo"]["attainment_percent"] < 99
    assert reasons(told) == ["ModelTooSlow"]


def test_at_zero_all_is_well():
    told = Told(story := Sleeper())
    story.serve(20, 5)
    story.rest(40)
    assert told.text().startswith("deployment/detector stays at 0 replicas: Idle\n")
    assert (reasons(told), "15.4 req/s per replica" in told.text()) == ([], True)


def test_a_language_model_is_told_in_tokens():
    told = Told(TokenStory(4))
    told.story.run(40, 10)
    assert re.search(r"demand .* tokens/s / \d+ per replica", told.text())
    assert "set by timeToFirstToken" in told.text()
    assert told.figures()["slo"]["objectives"][0]["target_s"] == 2.5


def test_faults_say_what_to_do_and_a_watch_tells_of_their_start_and_end():
    told = told_of(4, 3, 52)
    healthy = told.explanation()
    assert as_news(told.explanation(30), healthy) == ""
    told.story.see([pod(number) for number in range(4)], SignalProblem(Reason.PROMETHEUS_UNAVAILABLE, "it refused"))
    blind = told.explanation()
    assert as_news(blind, healthy).splitlines() == [
        "1970-01-01T00:01:00Z  PrometheusUnavailable: Holding at 4: it refused (4 Ready)",
        "1970-01-01T00:01:00Z  ! PrometheusUnavailable: it refused; run warmline doctor -n shop",
    ]
    told.report(Fault(Reason.TARGET_NOT_FOUND, "it is gone"))
    assert as_news(told.explanation(), blind).endswith("PrometheusUnavailable is over")
    assert "no decision can be made: TargetNotFound" in told.text().splitlines()[0]


def test_a_quiet_operator_is_never_taken_for_a_stopped_one_and_a_stopped_one_is_noticed():
    told, ages_s = told_of(4, 1, 52), []
    for _ in range(45):
        told.story.run(1, 52)
        ages_s.append(told.figures(15)["age_s"])
        assert reasons(told, 15) == []
    assert max(ages_s) == 300
    assert reasons(told, 361) == ["StaleStatus"]
    assert told.text(361).startswith("OUT OF DATE: ")
    assert "! StaleStatus" in as_news(told.explanation(361), told.explanation())
    assert reasons(told, -3600) == ["ClocksDiffer"]
    told.generation = 2
    assert (told.figures()["freshness"], reasons(told)) == ("earlier_spec", ["SpecNotSeen"])


def test_a_policy_without_a_status_is_new_at_first_and_then_unattended():
    told = Told(Story(1))
    assert (reasons(told, 10), reasons(told, 120)) == ([], ["NoOperator"])
    assert told.text().startswith("deployment/detector has no decision yet. The first usually comes")


def test_the_last_five_scales_outlive_their_events_and_cost_no_write():
    told = told_of(1, 8, 300, scaleUp={"maxStarting": 1})
    assert told.writes == 8
    with_events = [each["message"] for each in told.figures()["recent"] if each["message"].startswith("Scaled")]
    assert [message[:13] for message in with_events] == [f"Scaled {count} -> {count + 1}" for count in range(1, 9)]
    told.events.clear()
    assert [each["message"] for each in told.figures()["recent"]] == with_events[-5:]


def test_a_long_message_is_cut_to_fit_the_status_and_still_told_once():
    told = Told(story := Story(2))
    see = told._see
    told._see = lambda *arguments: replace(see(*arguments), note="x" * 500)
    story.run(1, 52)
    assert [len(line) for line in told.status["recentDecisions"]] == [256]
    assert sum(each["message"].startswith("Scaled") for each in told.figures()["recent"]) == 1


def test_a_saving_is_in_whole_replicas_and_is_nothing_on_a_level_load():
    told = told_of(4, 200, 52, told={"gpus_per_replica": 8})
    assert "too early to say what halving the model load time would save" in told.text()
    told.story.run(70, 52)
    assert "halving the model load time would save little or nothing; a rough estimate from the last 1h" in told.text()
    for estimate, words in ((0.67, "less than one replica"), (1.72, "about 2 replicas")):
        told.status["coldStart"]["halvingSavesReplicas"] = estimate
        assert f"might save {words} (one costs 192 GPU-hours a day)" in told.text()


@pytest.mark.parametrize(("mode", "is_problem"), [("Shadow", False), ("Paused", False), ("Active", True)])
def test_only_an_active_policy_is_told_to_be_rid_of_the_hpa(mode, is_problem):
    told = told_of(4, 0, 0, mode=mode)
    told.findings[ConditionType.SOLE_WRITER] = Finding("False", "HorizontalPodAutoscaler", "old scales it; delete it")
    told.story.run(1, 52)
    assert ("HorizontalPodAutoscaler" in reasons(told)) == is_problem


def test_a_message_cannot_forge_a_line():
    told = told_of(4, 1, 52)
    before = told.explanation()
    told.report(Fault(Reason.TARGET_NOT_FOUND, "gone\nAll is well\x1b[2J"))
    for text in (told.text(), as_news(told.explanation(), before)):
        assert "gone\\nAll is well\\x1b[2J" in text
        assert "\nAll" not in text


@pytest.mark.parametrize(
    ("name", "said"), [("detector", "no cluster to connect to"), ("../pods", "is not a policy's name")]
)
def test_bad_input_is_one_line(tmp_path, name, said):
    result = CliRunner().invoke(app, ["explain", name, "--json", "--kubeconfig", str(tmp_path / "none")])
    assert (result.exit_code, result.stdout, result.stderr.count("\n"), said in result.stderr) == (2, "", 1, True)


def test_a_published_detour_the_followers_delay_and_a_spare_node_are_told():
    told = told_of(4, 3, 52)
    told.status |= {"currentReplicas": 20, "desiredReplicas": 21, "publishedReplicas": 24}
    told.status["coldStart"] |= {"followerDelay": "25s", "source": "WithSpareNode"}
    text = told.text()
    assert text.startswith("deployment/detector has 20, and the HPA or KEDA should now set 21 replicas")
    assert told.steps()["published"] == (24, "higher for a moment, because the HPA ignores a small change")
    assert "25s more, until the HPA or KEDA follows" in text
    assert "with no wait for a node" in text
    assert told.figures()["cold_start"]["follower_delay_s"] == 25


def test_the_last_replica_is_said_to_wait_for_the_activator():
    told = told_of(1, 3, 1)
    told.status["lastDecision"]["reason"] = Reason.AWAITING_ACTIVATOR.value
    assert "once the activator can hold new requests" in told.steps()["decided"][1]
