"""`warmline explain`, as a process, on what a real operator writes."""

import json
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from e2e.integration.faults.load import LIGHT, OVERLOAD
from e2e.integration.faults.proxy import Proxy
from e2e.testbed.wait import wait_for
from warmline.api.base import GROUP, PLURAL


class User:
    """Someone who may do only this with policies, and nothing else."""

    def __init__(self, rig, tenant, *verbs):
        name = f"may-{'-'.join(verbs)}"
        token, rules = tenant.account(name), [{"apiGroups": [GROUP], "resources": [PLURAL], "verbs": verbs}]
        if "watch" in verbs:
            rules.append({"apiGroups": [""], "resources": ["events"], "verbs": ["list"]})
        tenant.create({"kind": "Role", "metadata": {"name": name}, "rules": rules})
        tenant.bind("Role", name, name, tenant.namespace)
        self.api = rig.cleanup.enter_context(Proxy(rig.api.url, rig.api.ca_file))
        self._stem = rig.folder / name
        kubeconfig = rig.api.write_kubeconfig(self._stem, token, self.api.url)
        self._command = [Path(sys.executable).with_name("warmline"), "explain", "-n", tenant.namespace]
        self._command += ["--kubeconfig", kubeconfig]

    def run(self, *arguments):
        return subprocess.run([*self._command, *arguments], capture_output=True, text=True, timeout=120, check=False)

    @contextmanager
    def watching(self, name, *flags):
        out, notes = (self._stem.with_suffix(f".{name}-{each}") for each in ("out", "notes"))
        with out.open("w") as stdout, notes.open("w") as stderr:
            # A test run in the background has SIGINT ignored, which a child would inherit.
            command = ["env", "--default-signal=INT", *self._command, name, "--watch", *flags]
            process = subprocess.Popen(command, stdout=stdout, stderr=stderr)
        try:
            await_text(notes, "Watching")
            yield process, out, notes
        finally:
            process.kill()
            process.wait()


def await_text(file, text):
    wait_for(lambda: text in file.read_text(), repr(text), timeout_s=120, describe=file.read_text)


def test_it_follows_an_operator_through_a_scale_and_a_lost_connection_until_the_policy_goes(rig):
    tenant = rig.tenant()
    tenant.workload("app", [LIGHT])
    tenant.policy("app", maxReplicas=2)
    user = User(rig, tenant, "get", "list", "watch")
    rig.operator()
    tenant.await_reason("app", "Steady")

    with user.watching("app", "--json") as (process, out, notes):
        user.api.go_away()
        await_text(notes, "Lost the connection")
        tenant.offer("app", [OVERLOAD])
        tenant.await_status("app", lambda status: status["currentReplicas"] == 2, "the scale")
        user.api.come_back()
        await_text(out, "TooManyReplicas")
        tenant.edit("app", mode="Paused")
        await_text(out, "the policy is paused")
        tenant.delete("ias", "app")
        assert process.wait(60) == 0
    first, *_, last = map(json.loads, out.read_text().splitlines())
    assert (first["desired_replicas"], first["freshness"], first["cold_start"]["duration_s"]) == (1, "current", 2)
    assert [step["name"] for step in first["steps"]] == ["demand", "headroom", "needed", "decided"]
    assert (last["mode"], last["desired_replicas"]) == ("Paused", 2)
    assert sum(each["message"].startswith("Scaled 1 -> 2") for each in last["recent"]) == 1
    assert any(each["message"].startswith("More replicas are needed, but maxReplicas is 2") for each in last["recent"])
    assert notes.read_text().endswith("Connected again.\nPolicy app was deleted.\n")
    assert {request.method for request in user.api.requests} == {"GET"}


def test_scales_outlive_events_and_operators_and_an_unseen_spec_is_noticed(rig):
    tenant = rig.tenant()
    tenant.workload("app", [LIGHT])
    tenant.policy("app", minWarmReplicas=2)
    user = User(rig, tenant, "get")
    operator = rig.operator()
    tenant.await_status("app", lambda status: status["currentReplicas"] == 2, "the scale")
    operator.stop()
    tenant.edit("app", minWarmReplicas=3)
    told = user.run("ias/app")
    assert (told.returncode, told.stderr) == (0, "")
    assert "deployment/app stays at 2 replicas" in told.stdout.splitlines()[0]
    assert "SpecNotSeen" in told.stdout or "StaleStatus" in told.stdout

    rig.operator()
    tenant.await_status("app", lambda status: status["currentReplicas"] == 3, "the next operator's scale")
    told = user.run("app", "--watch")
    assert "SpecNotSeen" not in told.stdout
    assert re.findall(r" ago +Scaled (\d -> \d)", told.stdout) == ["2 -> 3", "1 -> 2"]
    assert told.returncode == 2
    assert "you need permission to list and watch" in told.stderr


def test_with_no_operator_a_wrong_name_and_ctrl_c(rig):
    tenant = rig.tenant()
    tenant.policy("app-policy", target="app")
    user = User(rig, tenant, "get", "list", "watch")
    wrong = user.run("app")
    assert (wrong.returncode, wrong.stdout, wrong.stderr.count("\n")) == (2, "", 1)
    assert wrong.stderr.endswith("the workload of that name has the policy app-policy\n")
    with user.watching("app-policy") as (process, out, notes):
        wait_for(lambda: any("watch=true" in each.query for each in user.api.requests), "a watch", timeout_s=60)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
    assert out.read_text().startswith("deployment/app has no decision yet.")
    assert notes.read_text() == "Watching; Ctrl-C ends it.\n"
