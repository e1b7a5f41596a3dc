"""The dashboard's queries and the alerts, on a real Prometheus that scrapes two real operators.

The pods and their series are synthetic. Grafana's part, the filling in of variables, is done here.
"""

import math
import re
import time
from contextlib import ExitStack
from functools import partial

import pytest
import requests

from e2e.integration.exporter import Exporter
from e2e.integration.faults.load import Load
from e2e.integration.faults.rig import Rig
from e2e.integration.llm_series import placed, vllm_lines
from e2e.integration.test_budgets import BUDGETS, POD, budget, grant_everywhere, install
from e2e.integration.test_chart_alerts import DASHBOARD, RULES, TABLE, fleet_query
from e2e.testbed.api_server import ApiServer
from e2e.testbed.prometheus import Prometheus
from e2e.testbed.wait import wait_for
from warmline.api.crd import BUDGET_CRD_NAME, CRD_NAME
from warmline.api.generate import BUDGET_CRD_PATH, CRD_PATH

# Each panel with the policy to show it for. Only the row for language models is collapsed.
PANELS = [(panel, "app") for panel in DASHBOARD["panels"] if panel["type"] != "row"]
PANELS += [(panel, "chat") for row in DASHBOARD["panels"] for panel in row.get("panels", ())]
SHOP = "shop-00"


@pytest.fixture(scope="module")
def monitors(tmp_path_factory):
    """Two servers, by whether they honour the operators' labels."""
    folder, load = tmp_path_factory.mktemp("dashboard"), Load()

    def lines(age_s):
        yield from load.lines(age_s)
        yield from placed(SHOP, vllm_lines(age_s), "chat-0")
        yield "DCGM_FI_PROF_GR_ENGINE_ACTIVE", {"namespace": SHOP, "pod": "app-0", "gpu": "0", "UUID": "GPU-0"}, 0.9

    with ExitStack() as stack:
        exporter = stack.enter_context(Exporter(lines))
        signals = stack.enter_context(Prometheus(folder / "signals", [exporter.job()]))
        # Of its own, since these operators act on every namespace.
        api = stack.enter_context(ApiServer(folder))
        install(api, CRD_PATH, CRD_NAME)
        install(api, BUDGET_CRD_PATH, BUDGET_CRD_NAME)
        rig = Rig("shop", folder, api, signals, load)
        stack.enter_context(rig.cleanup)
        add_policies(rig)
        arguments = ["run", "--tick=500ms", f"--lease={SHOP}/warmline", "--gpu-price=2.5"]
        operators = [rig.start(arguments, rig.token) for _ in range(2)]
        targets = {"targets": [f"127.0.0.1:{each.port}" for each in operators], "labels": {"namespace": "operators"}}
        job = {"job_name": "warmline", "static_configs": [targets]}
        servers = {
            honors: stack.enter_context(Prometheus(folder / f"honors-{honors}", [job | {"honor_labels": honors}]))
            for honors in (True, False)
        }
        for operator in operators:
            operator.await_ready()
        yield servers


def add_policies(rig):
    shop = rig.tenant(grant=False)
    grant_everywhere(rig.api, SHOP)
    rig.api.call("POST", BUDGETS, budget({"gpus": 20, "tenants": [{"namespaces": [SHOP]}]}))
    shop.workload("app", [40], pod_spec=POD)
    shop.policy("app", maxReplicas=1, coldStart={"initial": "2s"})
    shop.target("chat", pod_spec=POD)
    chat = {"server": {"type": "vllm", "model": "chat"}, "slo": {"timeToFirstToken": "1s"}}
    shop.policy("chat", mode="Shadow", profile=None, **chat)
    for mode in ("Active", "Shadow", "Paused"):
        shop.workload(mode.lower(), [1])
        shop.policy(mode.lower(), mode=mode, model="misspelt")


def ask(server, path, **parameters):
    answer = requests.get(f"{server.url}/api/v1/{path}", params=parameters, timeout=30).json()
    assert answer["status"] == "success", (answer, parameters)
    return answer["data"]


def fill(text, values):
    return re.sub(r"\$([a-z_]+)", lambda found: values[found[1]], text)


def options(server, name, values):
    [variable] = [each for each in DASHBOARD["templating"]["list"] if each["name"] == name]
    function, argument = re.fullmatch(r"(\w+)\((.*)\)", fill(variable["query"], values)).groups()
    if function == "label_values":
        selector, label = argument.rsplit(", ", 1)
        return ask(server, f"label/{label}/values", **{"match[]": selector})
    found = ask(server, "query", query=argument)["result"]
    printed = " ".join(f'{label}="{value}"' for each in found for label, value in each["metric"].items())
    return re.findall(variable["regex"].strip("/"), printed)


def has_data(server, target, values):
    """With a number, and with the labels that its legend names."""
    now_s, query = time.time(), fill(target["expr"], values)
    if target.get("instant"):
        found = [each | {"values": [each["value"]]} for each in ask(server, "query", query=query)["result"]]
    else:
        found = ask(server, "query_range", query=query, start=now_s - 60, end=now_s, step=1)["result"]
    named = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
    return any(named <= set(each["metric"]) and math.isfinite(float(each["values"][-1][1])) for each in found)


def await_equal(read, expected, what):
    wait_for(lambda: read() == expected, what, timeout_s=120, describe=read)


@pytest.mark.parametrize(("honors", "label"), [(True, "namespace"), (False, "exported_namespace")])
def test_the_variables_find_the_policies_and_every_query_has_data(monitors, honors, label):
    server, values = monitors[honors], {"__range": "1h", "__rate_interval": "1m"}
    policies = ["active", "app", "chat", "paused", "shadow"]
    for name, expected in (("namespace_label", [label]), ("namespace", [SHOP]), ("policy", policies)):
        await_equal(partial(options, server, name, values), expected, f"the options of {name}")
        values[name] = expected[0]
    empty = {
        (panel["title"], target["legendFormat"]): (target, values | {"policy": policy})
        for panel, policy in PANELS
        for target in panel["targets"]
    }

    def still_empty():
        for key in [key for key, each in empty.items() if has_data(server, *each)]:
            del empty[key]
        return list(empty)

    await_equal(still_empty, [], "data for every query")


@pytest.mark.parametrize("honors", [True, False])
def test_the_table_names_the_cause_of_the_overloaded_policys_misses(monitors, honors):
    def causes():
        found = ask(monitors[honors], "query", query=fleet_query(TABLE, "cause"))["result"]
        return [each["metric"] for each in found if each["metric"]["policy"] == "app"]

    await_equal(causes, [{"namespace": SHOP, "policy": "app", "cause": "AtMaximum"}], "the likely cause")


@pytest.mark.parametrize("honors", [True, False])
def test_the_alerts_find_the_real_faults_and_no_others(monitors, honors):
    def raised():
        return {
            (rule["alert"], each["metric"].get("namespace"), each["metric"].get("policy"))
            for rule in RULES
            for each in ask(monitors[honors], "query", query=rule["expr"].replace("[2m]", "[5s]"))["result"]
        }

    # The short look back forgets the first ticks, in which no policy had samples yet.
    expected = {("WarmlineNotScaling", SHOP, "active"), ("WarmlinePolicyNotReady", SHOP, "shadow")}
    overloaded = ("OutOfCapacity", "HeldBack", "SLOMissed", "SLOFastBurn", "SLOSlowBurn")
    expected |= {(f"Warmline{alert}", SHOP, "app") for alert in overloaded}
    await_equal(raised, expected, "just these alerts")
