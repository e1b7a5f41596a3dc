"""The alerts and the dashboard's totals under promtool, on made-up series. test_dashboard.py uses real ones."""

import json
import re
from itertools import accumulate

import pytest
import yaml

from e2e.integration.test_chart_values import CHART, ROOT, render, template
from e2e.testbed.process import run
from e2e.testbed.promtool import promtool
from warmline.controller.report.slo import Cause

ALERTS = CHART / "files/alerts.yaml"
MONITORING = CHART / "ci/monitoring-values.yaml"
DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
TABLE = "Policies, worst first"
RULES = [rule for rule in yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"] if "alert" in rule]
# Severity, and the minutes that a fault must last.
POLICY_ALERTS = {
    "NotScaling": ("critical", 15),
    "OutOfCapacity": ("critical", 10),
    "HeldBack": ("warning", 30),
    "PolicyNotReady": ("warning", 30),
    "ReplicasReset": ("warning", 1),
    "SLOMissed": ("warning", 30),
    "SickReplica": ("warning", 10),
}
BURN_ALERTS = {"FastBurn": "critical", "SlowBurn": "warning"}
# Where the policy's namespace ends up, with honor_labels and without.
SCRAPES = [
    lambda namespace: {"namespace": namespace},
    lambda namespace: {"namespace": "operators", "exported_namespace": namespace},
]


def condition(kind, status, reason):
    return "condition", {"type": kind, "status": status, "reason": reason}, 1


def not_ready(reason):
    return condition("Ready", "False", reason)


def attained(share, status="True", reason="Met"):
    return [("slo_attainment_ratio", {}, share), ("slo_target_ratio", {}, 0.99), condition("SLOMet", status, reason)]


QUEUE, NO_QUEUE = ("queue_replicas", {}, 7), ("queue_replicas", {}, 0)
AT_MAXIMUM = condition("ScalingLimited", "True", "TooManyReplicas")
BY_BUDGET = condition("ScalingLimited", "True", "GPUBudget")
HEALTHY = [condition("Ready", "True", "ValidMetricFound"), NO_QUEUE, *attained(0.995)]
BOTH = {"OutOfCapacity", "HeldBack"}
# A policy's series, and the alerts that they raise in Active and in Shadow. In Paused they raise none.
STATES = {
    "healthy": (HEALTHY, set(), set()),
    "learning": ([condition("Ready", "Unknown", "Learning")], set(), set()),
    "set-to-zero": ([not_ready("ScalingDisabled")], set(), set()),
    "blind": ([not_ready("NoMetrics")], {"NotScaling"}, {"PolicyNotReady"}),
    "stuck": ([not_ready("PolicyStuck")], {"NotScaling"}, {"PolicyNotReady"}),
    "refused": ([not_ready("FailedUpdateScale")], {"NotScaling"}, {"PolicyNotReady"}),
    **{
        reason.lower(): ([not_ready(reason)], {"PolicyNotReady"}, {"PolicyNotReady"})
        for reason in ("StandingDown", "PartialMetrics", "TargetNotFound", "UnknownSource")
    },
    "queue-alone": ([QUEUE], set(), set()),
    "paused": ([condition("ScalingActive", "False", "Paused")], set(), set()),
    "warm-minimum": ([QUEUE, condition("ScalingLimited", "True", "TooFewReplicas")], set(), set()),
    "at-maximum": ([NO_QUEUE, AT_MAXIMUM], {"HeldBack"}, set()),
    "queue-at-maximum": ([QUEUE, AT_MAXIMUM], BOTH, set()),
    "no-nodes": ([QUEUE, condition("ReplicaShortage", "True", "PodsUnschedulable")], BOTH, set()),
    "quota": ([QUEUE, condition("ReplicaShortage", "True", "PodsNotCreated")], BOTH, set()),
    "skewed": ([QUEUE, condition("PodsServeEvenly", "False", "UnevenLoad")], BOTH, set()),
    "headroom-cut": ([NO_QUEUE, BY_BUDGET, condition("WithinBudget", "False", "HeadroomCut")], set(), set()),
    "demand-cut": ([QUEUE, BY_BUDGET, condition("WithinBudget", "False", "DemandCut")], BOTH, set()),
    "uncounted": ([NO_QUEUE, BY_BUDGET, condition("WithinBudget", "False", "GPUsUncounted")], {"HeldBack"}, set()),
    "reset": ([condition("SoleWriter", "False", "ReplicasReset")], {"ReplicasReset"}, set()),
    "on-target": (attained(0.99), set(), set()),
    "below-target": (attained(0.97, "False", "SlowModel"), {"SLOMissed"}, set()),
    "one-miss-in-ten": (attained(0.9, "Unknown", "TooFewRequests"), set(), set()),
    "wedged": ([condition("PodsServeEvenly", "False", "PodWedged")], {"SickReplica"}, set()),
    "bad-gpu": ([condition("GPUsHealthy", "False", "XidError")], {"SickReplica"}, set()),
}


def labelled(metric, labels):
    return metric + "{" + ",".join(f'{name}="{value}"' for name, value in labels.items()) + "}"


def series(metric, labels, value, start, end):
    """A sample each minute from `start` to `end`, and then the marker that a failed scrape leaves."""
    values = ["_"] * start + [str(value)] * (end - start + 1) + ["stale"]
    return {"series": labelled(f"warmline_{metric}", labels), "values": " ".join(values)}


def policy(own, mode, readings, start=0, end=40, instance="a"):
    return [
        series(metric, own | labels | {"instance": instance}, value, start, end)
        for metric, labels, value in [("policy_info", {"mode": mode}, 1), *readings]
    ]


def firing(minute, alerts, among='alertname!="WarmlineNoLeader"'):
    samples = [{"labels": labelled("ALERTS", labels | {"alertstate": "firing"}), "value": 1} for labels in alerts]
    return {"expr": f'ALERTS{{alertstate="firing",{among}}}', "eval_time": f"{minute}m", "exp_samples": samples}


def due(minute, raised):
    """`raised` has the name of a policy in shop, and an alert whose fault has stood since minute 0."""
    alerts = [
        {"alertname": f"Warmline{alert}", "severity": POLICY_ALERTS[alert][0], "namespace": "shop", "policy": name}
        for name, alert in raised
        if minute >= POLICY_ALERTS[alert][1]
    ]
    return firing(minute, alerts)


def check(folder, *cases, rules=ALERTS, kind="promql_expr_test"):
    """Each case is its series and what must hold of them."""
    tests = [{"interval": "1m", "input_series": given, kind: expected} for given, expected in cases]
    (folder / "test.json").write_text(json.dumps({"rule_files": [str(rules)], "tests": tests}))
    run([promtool(), "test", "rules", folder / "test.json"])


@pytest.mark.parametrize("scrape", SCRAPES, ids=["honored", "exported"])
def test_each_state_raises_its_alerts_on_time_and_no_others_through_a_failover(tmp_path, scrape):
    given, raised = [], []
    for state, (readings, *alerts) in STATES.items():
        for mode, expected in zip(("Active", "Shadow", "Paused"), (*alerts, ()), strict=True):
            own = scrape("shop") | {"policy": f"{state}-{mode}"}
            # No leader is scraped in minute 6, and the pods overlap in minute 20.
            for instance, start, end in (("a", 0, 5), ("b", 7, 20), ("c", 20, 35)):
                given += policy(own, mode, readings, start, end, instance)
            given += policy(own, mode, HEALTHY, 36, 45, "d")
            given += policy(own | scrape("namesakes"), "Active", HEALTHY, end=45)
            raised += [(own["policy"], alert) for alert in expected]
    tested = {alert for _, alert in raised} | {"NoLeader", *(f"SLO{alert}" for alert in BURN_ALERTS)}
    assert {f"Warmline{alert}" for alert in tested} == {rule["alert"] for rule in RULES}
    check(tmp_path, (given, [*(due(minute, raised) for minute in (9, 10, 14, 15, 21, 29, 30)), firing(39, [])]))


def test_faults_that_change_pass_or_flicker(tmp_path):
    own = {"namespace": "shop", "policy": "app"}
    changing = policy(own, "Active", [not_ready("NoMetrics")], 0, 7)
    changing += policy(own, "Active", [not_ready("PrometheusUnavailable")], 8, 20, "b")
    passing = policy(own, "Active", [not_ready("NoMetrics")], 0, 10) + policy(own, "Active", HEALTHY, 11, 20, "b")

    def queue(pattern):
        values = {"series": labelled("warmline_queue_replicas", own), "values": " ".join([pattern] * 5)}
        return [*policy(own, "Active", [AT_MAXIMUM]), values]

    check(
        tmp_path,
        (changing, [due(15, [("app", "NotScaling")])]),
        (passing, [firing(15, [])]),
        (policy(own, "Invalid", [not_ready("InvalidPolicy")]), [due(15, [("app", "NotScaling")])]),
        (queue("7 7 7 0"), [due(15, [("app", "OutOfCapacity")])]),
        (queue("7 0 0 0"), [firing(15, [])]),
    )


def traffic(own, misses, requests=1000, target=0.99, mode="Active", leaders=None):
    """`misses` has a count for each minute. Each of `leaders` is an instance, and its first and last minute."""
    given = []
    for instance, start, end in leaders or [("a", 0, len(misses))]:
        given += policy(own, mode, [("slo_target_ratio", {}, target)], start, end, instance)
        for name, counts in (("misses", misses[start:end]), ("requests", [requests] * (end - start))):
            values = ["_"] * start + [str(total) for total in accumulate(counts, initial=0)] + ["stale"]
            metric = labelled(f"warmline_slo_{name}_total", own | {"instance": instance})
            given.append({"series": metric, "values": " ".join(values)})
    return given


def burning(minute, *alerts):
    own = {"namespace": "shop", "policy": "app"}
    raised = [own | {"alertname": f"WarmlineSLO{alert}", "severity": BURN_ALERTS[alert]} for alert in alerts]
    return firing(minute, raised)


FAST, SLOW = BURN_ALERTS
# Misses in each minute, the other arguments of `traffic`, and the alerts that fire at some minutes.
BURNS = {
    "outage": (
        [0] * 360 + [1000] * 40 + [0] * 30,
        {},
        {370: [], 371: [FAST], 396: [FAST], 397: [FAST, SLOW], 400: [FAST, SLOW], 405: [SLOW], 430: []},
    ),
    "short-spike": ([0] * 60 + [1000] * 5 + [0] * 5, {}, {65: [], 68: []}),
    "15-times": ([150] * 20, {}, {20: [FAST, SLOW]}),
    "14-times": ([140] * 20, {}, {20: [SLOW]}),
    "5-times": ([50] * 20, {}, {20: []}),
    "strict-target": ([15] * 20, {"target": 0.999}, {20: [FAST, SLOW]}),
    "p90-outage": ([800] * 20, {"target": 0.9}, {20: [FAST, SLOW]}),
    "p50-outage": ([1000] * 20, {"target": 0.5}, {20: [FAST, SLOW]}),
    "p50-met": ([490] * 20, {"target": 0.5}, {20: []}),
    "one-miss": ([0, 1] + [0] * 20, {"requests": 0.05}, {4: [], 6: [], 20: []}),
    "few-requests-all-miss": ([1] * 30, {"requests": 1}, {9: [], 13: [FAST], 30: [FAST, SLOW]}),
    "no-requests": ([0] * 20, {"requests": 0}, {20: []}),
    "publish": ([1000] * 20, {"mode": "Publish"}, {20: [FAST, SLOW]}),
    "shadow": ([1000] * 20, {"mode": "Shadow"}, {20: []}),
    "paused": ([1000] * 20, {"mode": "Paused"}, {20: []}),
    # No leader is scraped in minute 9, and two are in minute 18.
    "failover": (
        [150] * 20,
        {"leaders": [("a", 0, 8), ("b", 10, 18), ("c", 18, 20)]},
        {9: [FAST], 10: [FAST], 11: [FAST], 18: [FAST, SLOW], 20: [FAST, SLOW]},
    ),
    "failover-when-healthy": ([5] * 20, {"leaders": [("a", 0, 8), ("b", 10, 20)]}, {11: [], 13: [], 20: []}),
}


@pytest.mark.parametrize(
    ("scrape", "names"), [(SCRAPES[0], BURNS), (SCRAPES[1], ["failover", "5-times"])], ids=["honored", "exported"]
)
def test_burn_rates_alert_on_many_misses_for_the_policys_own_target(tmp_path, scrape, names):
    own = scrape("shop") | {"policy": "app"}
    cases = [
        (
            traffic(own, misses, **options) + traffic(own | scrape("namesakes"), [0] * len(misses)),
            [burning(minute, *alerts) for minute, alerts in expected.items()],
        )
        for misses, options, expected in map(BURNS.get, names)
    ]
    check(tmp_path, *cases)


def test_a_restart_that_resets_the_counters_neither_raises_nor_clears_an_alert(tmp_path):
    def restarted(misses):
        own = {"namespace": "shop", "policy": "app"}
        return policy(own, "Active", [("slo_target_ratio", {}, 0.99)]) + [
            {"series": labelled(f"warmline_slo_{name}_total", own), "values": f"{each * 5000}+{each}x17 0+{each}x10"}
            for name, each in (("misses", misses), ("requests", 1000))
        ]

    minutes = (18, 19, 21, 25)
    check(
        tmp_path,
        (restarted(200), [burning(minute, FAST, SLOW) for minute in minutes]),
        (restarted(5), [burning(minute) for minute in minutes]),
    )


@pytest.mark.parametrize("scrape", SCRAPES, ids=["honored", "exported"])
def test_a_notification_names_the_policy_its_figure_and_its_own_likely_cause(tmp_path, scrape):
    own, namesake = (scrape(namespace) | {"policy": "app"} for namespace in ("shop", "operators"))
    given = traffic(own, [250] * 30) + policy(namesake, "Shadow", attained(0.5, "False", "NoNodes"))
    given += policy(own, "Active", attained(0.75, "False", "AtMaximum"), instance="b")
    run_this = "To see the likely cause, run: kubectl describe ias app -n shop"
    missing = "were too slow or failed. That is far more than its SLO allows, and it is still happening."
    descriptions = {
        "WarmlineSLOFastBurn": f"In the last hour, 25% of the requests to shop/app {missing} {run_this}",
        "WarmlineSLOSlowBurn": f"In the last 6 hours, 25% of the requests to shop/app {missing} {run_this}",
        "WarmlineSLOMissed": "Only 75% of the requests to shop/app met the SLO in its window "
        f"(spec.slo.window, 24 hours by default). That is below the target. {run_this}",
    }

    def told(name, cause):
        [rule] = [rule for rule in RULES if rule["alert"] == name]
        alert = {
            "exp_labels": {"namespace": "shop", "policy": "app"} | rule["labels"],
            "exp_annotations": rule["annotations"] | {"description": descriptions[name], "likely_cause": cause},
        }
        return {"eval_time": "30m", "alertname": name, "exp_alerts": [alert]}

    at_maximum = "The load needed more replicas than maxReplicas allows. Raise maxReplicas."
    check(
        tmp_path,
        (given, [told(name, at_maximum) for name in descriptions]),
        (traffic(own, [250] * 30), [told("WarmlineSLOFastBurn", "Not known. Run: warmline explain app -n shop")]),
        kind="alert_rule_test",
    )


def test_each_cause_has_words_in_the_alerts_the_runbook_and_the_dashboard():
    assert set(re.findall(r'eq \$cause "(\w+)"', ALERTS.read_text())) == set(Cause) - {Cause.UNKNOWN}
    runbook, dashboard = (ROOT / "docs/runbook.md").read_text(), (CHART / "files/dashboard.json").read_text()
    assert [cause for cause in Cause if f"| `{cause}` |" not in runbook or f'"{cause}":' not in dashboard] == []


def fleet_query(title, column="A"):
    [panel] = [each for each in DASHBOARD["panels"] if each["title"] == title]
    [target] = [each for each in panel["targets"] if each["refId"] == column]
    return target["expr"]


def shows(query, *rows):
    """Each row is its labels and its value. Two leaders are scraped in that minute."""
    samples = [{"labels": labelled("", labels), "value": value} for labels, value in rows]
    return {"expr": query, "eval_time": "1m", "exp_samples": samples}


def fleet(scrape, policies):
    return [
        each
        for name, (mode, readings) in policies.items()
        for instance in "ab"
        for each in policy(scrape("shop") | {"policy": name}, mode, readings, end=1, instance=instance)
    ]


@pytest.mark.parametrize("scrape", SCRAPES, ids=["honored", "exported"])
def test_the_dashboard_adds_up_savings_and_costs_for_each_baseline(tmp_path, scrape):
    def hours(baseline, own, other):
        fleets = {"warmline": own, "baseline": other}
        return [("savings_gpu_hours", {"baseline": baseline, "fleet": name}, each) for name, each in fleets.items()]

    policies = {
        "cheap": ("Active", [*hours("FixedAtPeak", 60, 100), ("gpu_price", {}, 1)]),
        "dear": ("Active", [*hours("FixedAtPeak", 30, 20), ("gpu_price", {}, 5)]),
        "unpriced": ("Active", hours("FixedAtPeak", 1, 3)),
        "trial": ("Shadow", hours("WhatRan", 15, 8)),
    }
    saved = {"cheap": 40, "dear": -10, "unpriced": 2, "trial": -7}
    expected = [
        shows(fleet_query("Active: GPU-hours against a fixed fleet at the peak"), ({"result": "saved"}, 32)),
        shows(fleet_query("Active: the same in money"), ({"result": "more spent"}, 10)),
        shows(fleet_query("Shadow: GPU-hours against what really ran"), ({"result": "would spend more"}, 7)),
        shows(fleet_query("Shadow: the same in money")),
        shows(
            fleet_query(TABLE, "saved"),
            *(({"namespace": "shop", "policy": name}, each) for name, each in saved.items()),
        ),
    ]
    check(tmp_path, (fleet(scrape, policies), expected))


@pytest.mark.parametrize("scrape", SCRAPES, ids=["honored", "exported"])
def test_the_dashboard_counts_each_policy_once_and_ranks_the_worst_highest(tmp_path, scrape):
    ranks = {"below-target": 4, "blind": 3, "at-maximum": 2, "learning": 1, "warm-minimum": 0, "paused": 0}
    policies = {name: ("Active", [*STATES[name][0], ("held_gpus", {}, 2)]) for name in ranks}
    rows = [({"namespace": "shop", "policy": name}, rank) for name, rank in ranks.items()]
    totals = {"Policies": 6, "GPUs in use": 12, "SLOs missed": 1, "Policies not working": 1}
    expected = [shows(fleet_query(title), ({}, total)) for title, total in totals.items()]
    check(
        tmp_path,
        (fleet(scrape, policies), [*expected, shows(fleet_query(TABLE, "state"), *rows)]),
        (fleet(scrape, {"app": ("Active", HEALTHY)}), [shows(fleet_query("SLOs missed"), ({}, 0))]),
        # Without an operator, the count is not known.
        ([], [shows(fleet_query("SLOs missed"))]),
    )


def pod(instance, leads, start, end, healthy=1, service="warmline"):
    own = {"namespace": "operators", "service": service, "instance": instance}
    return [series("leader", own, leads, start, end), series("healthy", own, healthy, start, end)]


def no_leader(minute, *severities, **labels):
    alerts = [{"alertname": "WarmlineNoLeader", "severity": severity, **labels} for severity in severities]
    return firing(minute, alerts, among='alertname="WarmlineNoLeader"')


def led(mode):
    return pod("a", 1, 0, 4) + policy({"namespace": "shop", "policy": "app"}, mode, [], end=4)


def test_no_leader_wakes_someone_only_if_there_was_something_to_scale(tmp_path):
    check(
        tmp_path,
        (led("Active") + pod("b", 1, 7, 30) + pod("c", 0, 0, 30), [no_leader(10), no_leader(25)]),
        (led("Active"), [no_leader(9), no_leader(10, "critical"), no_leader(180, "critical")]),
        (led("Active") + pod("b", 0, 0, 30), [no_leader(10, "critical")]),
        (led("Active") + pod("b", 1, 5, 30, healthy=0) + pod("c", 0, 0, 30), [no_leader(10, "critical")]),
        (led("Shadow"), [no_leader(19), no_leader(20, "warning")]),
        ([], [no_leader(15, "warning")]),
    )


def test_the_charts_rules_take_its_values_and_watch_its_own_leader(tmp_path):
    made, rules = render(values=MONITORING)["PrometheusRule"], tmp_path / "rules.yaml"
    rules.write_text(yaml.safe_dump(made["spec"]))
    run([promtool(), "check", "rules", ALERTS, rules])
    alerts = [rule for rule in made["spec"]["groups"][0]["rules"] if "alert" in rule]

    assert made["metadata"]["labels"]["release"] == "kube-prometheus-stack"
    assert {rule["alert"] for rule in RULES} - {rule["alert"] for rule in alerts} == {"WarmlineSickReplica"}
    for rule in alerts:
        assert (
            rule["annotations"]["runbook_url"] == f"https://git.example.com/warmline/{rule['annotations']['runbook']}"
        )
    check(
        tmp_path,
        (led("Active") + pod("b", 1, 5, 30), [no_leader(10)]),
        (
            led("Active") + pod("b", 1, 0, 30, service="other"),
            [no_leader(10, "critical", namespace="operators", team="platform")],
        ),
        rules=rules,
    )


def test_the_charts_dashboard_is_the_file_and_both_are_off_by_default():
    made = render(values=MONITORING)["ConfigMap"]
    assert made["data"] == {"warmline.json": (CHART / "files/dashboard.json").read_text()}
    assert made["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert made["metadata"]["annotations"] == {"grafana_folder": "Inference"}
    assert not {"ConfigMap", "PrometheusRule"} & set(render())


def test_an_alert_that_is_not_there_cannot_be_disabled():
    result = template("prometheusRule.disabledAlerts={WarmlineDown}", values=MONITORING)
    assert "there is no alert WarmlineDown. The alerts are WarmlineNoLeader, WarmlineNotScaling" in result.stderr


def test_the_runbook_has_just_these_alerts_with_their_severities_and_waits():
    runbook = (ROOT / "docs/runbook.md").read_text()
    assert set(re.findall(r"^## (Warmline\w+)", runbook, re.M)) == {rule["alert"] for rule in RULES}
    assert sorted(re.findall(r"^\| \[(\w+)\]\(#\w+\) \| (\w+) \| (\w+) \|", runbook, re.M)) == sorted(
        (rule["alert"], rule["labels"]["severity"], rule["for"]) for rule in RULES
    )
    for rule in RULES:
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"


@pytest.mark.parametrize("file", ["alerts.yaml", "dashboard.json"])
def test_each_metric_condition_and_reason_that_is_used_exists(file):
    """A unit test holds docs/reference/metrics.md to what the operator serves."""
    text = (CHART / "files" / file).read_text().replace('\\"', '"')
    metrics = set(re.findall(r"^\| `(warmline_\w+)`", (ROOT / "docs/reference/metrics.md").read_text(), re.M))
    assert set() < set(re.findall(r"warmline_\w+", text)) <= metrics
    source = "".join(path.read_text() for path in (ROOT / "operator/warmline").rglob("*.py"))
    words = {word for each in re.findall(r'(?:reason|type|mode)[=!~]+"(.*?)"', text) for word in each.split("|")}
    assert words and {word for word in words if f'"{word}"' not in source} == set()
