"""What `warmline status` says of statuses that the real decision made."""

import json
import re
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from tests.core.builders import Story
from tests.tools.explain.told import Told
from warmline.cli.main import app
from warmline.errors import InputError
from warmline.kube.transport import KubeError
from warmline.tools.report.text import as_text
from warmline.tools.status import read
from warmline.tools.status.answer import answer_of

TICKS = 40
SLOW = {"mean_queue_s": 3, "mean_latency_s": 3.8, "pending": 50}


def run(replicas, requests_per_s, load=None, **fields):
    told = Told(Story(replicas, **fields))
    told.story.told = {"gpus_per_replica": 2}
    told.story.run(TICKS, requests_per_s, **(load or {}))
    return told


@pytest.fixture(scope="module")
def fleet():
    return {
        "calm": run(12, 52),
        "advised": run(2, 5, mode="Shadow", minWarmReplicas=5),
        "new": run(2, 0, profile=None),
        "held": run(2, 52, SLOW, maxReplicas=2),
    }


def answer(fleet, later_s=0, price=None):
    policies = [told.policy(name) for name, told in fleet.items()]
    return answer_of(policies, None, price, fleet["calm"].story.now_s + later_s)


def rows(answer):
    return {each["name"]: each for each in json.loads(json.dumps(answer.figures, allow_nan=False))["policies"]}


def words(answer):
    return " ".join(as_text(answer, 120).split())


def test_the_worst_comes_first_with_its_cause_and_the_table_fits(fleet):
    shown = answer(fleet)
    states = [(name, each["state"]) for name, each in rows(shown).items()]
    assert states == [("held", "missed"), ("new", "learning"), ("calm", "ok"), ("advised", "ok")]
    assert rows(shown)["held"]["slo_miss_cause"] == "AtMaximum"
    assert shown.headline == "4 policies in the cluster: 1 missing the SLO, 1 still learning, 2 ok."
    assert re.search(r"Needs attention shop/held SLOMissed: .*maxReplicas is 2", words(shown))
    assert re.search(r"Learning shop/new .*waiting for", words(shown))
    assert shown.figures["totals"]["gpus"] == 2 * sum(each["current_replicas"] for each in rows(shown).values())
    assert max(map(len, as_text(shown, 120).splitlines())) <= 120


def test_shadow_and_active_are_totalled_apart_and_a_cost_is_named(fleet):
    shown = answer(fleet, price=3)
    active, shadow = shown.figures["totals"]["savings"]
    hours = (TICKS - 1) * 15 / 3600
    assert (active["baseline"], active["policies"], active["saved_gpu_hours"] > 0) == ("FixedAtPeak", 3, True)
    assert (shadow["gpu_hours"], shadow["baseline_gpu_hours"]) == pytest.approx((10 * hours, 4 * hours), rel=0.03)
    assert shadow["saved_money"] == pytest.approx(3 * shadow["saved_gpu_hours"], abs=0.005)
    assert re.search(
        r"Active Since .* a fixed fleet.* fewer\. .*: a saving of .* Shadow Since .* more\. .*: a cost", words(shown)
    )
    assert "money" not in words(answer(fleet))


def test_savings_are_brought_up_to_now_only_while_the_status_is_fresh(fleet):
    now, soon, late = (rows(answer(fleet, later_s))["advised"] for later_s in (0, 36, 3600))
    assert soon["savings"]["gpu_hours"] - now["savings"]["gpu_hours"] == pytest.approx(0.1, abs=1e-4)
    assert late["savings"]["until"] == fleet["advised"].status["savings"]["until"]


def test_stale_figures_are_marked_and_an_old_miss_is_not_news(fleet):
    shown = answer(fleet, 3600)
    assert {each["state"] for each in rows(shown).values()} == {"stale"}
    assert len(re.findall(r"STALE .*? \(6\d min old\)", words(shown))) == 4
    assert words(shown).count("No operator has updated 4 policies") == 1
    assert "SLOMissed" not in words(shown)


def test_a_policy_at_its_minimum_with_no_traffic_is_still_learning():
    row = rows(answer({"calm": run(2, 0, profile=None, mode="Shadow", minWarmReplicas=3)}))["calm"]
    assert (row["reason"], row["state"], "traffic" in row["waiting_for"]) == ("WarmMinimum", "learning", True)


def api_with(*answers):
    left = iter(answers)

    def call(*_, **__):
        if isinstance(each := next(left), KubeError):
            raise each
        return each

    return SimpleNamespace(call=call)


def test_a_watch_outlasts_a_lost_connection_but_not_a_lost_right(monkeypatch):
    monkeypatch.setattr(read, "REFRESH_S", 0)
    empty, down, said = {"items": [], "metadata": {}}, KubeError(None, "no answer"), []
    watch = read.watch_policies(api_with(empty, down, down, empty, KubeError(403, "forbidden")), None, said.append)
    assert [next(watch), next(watch)] == [[], []]
    assert [line.split()[0] for line in said] == ["Lost", "Connected"]
    with pytest.raises(InputError, match="you need permission to list inferenceautoscalers in all namespaces"):
        next(watch)


def test_a_cluster_without_the_crd_says_so():
    with pytest.raises(InputError, match="Warmline is not installed"):
        read.read_policies(api_with(KubeError(404, "not found")), "shop")


@pytest.mark.parametrize(
    ("flags", "said"), [("--price=nan", "--price"), ("--price=-1", "--price"), ("-Anx", "not both")]
)
def test_bad_flags(flags, said):
    result = CliRunner().invoke(app, ["status", flags])
    assert (result.exit_code, said in result.stderr) == (2, True)
