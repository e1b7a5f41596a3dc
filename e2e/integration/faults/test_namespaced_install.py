"""The admin of two namespaces installs the chart, and the operator works with just the rights that it grants."""

from pathlib import Path

import pytest

from e2e.integration.faults.load import LIGHT, OVERLOAD
from e2e.testbed.process import CommandFailed, run
from e2e.testbed.tools import tool
from e2e.testbed.wait import wait_for

CHART = Path(__file__).parents[3] / "charts/warmline"


def test_a_namespace_admin_installs_it_and_users_get_their_roles(rig):
    home, other = rig.tenant(grant=False), rig.tenant(grant=False)
    tokens = {role: home.account(role) for role in ("view", "edit", "admin")}
    for role in tokens:
        for tenant in (home, other):
            tenant.bind("ClusterRole", role, role, home.namespace)

    def may(role, *request):
        asking = ["auth", "can-i", *request, f"--namespace={other.namespace}", f"--token={tokens[role]}"]
        return rig.api.kubectl(*asking, check=False).stdout.strip() == "yes"

    with rig.api.start_controllers("clusterrole-aggregation") as controllers:
        # This one arrives last: it passes through view and edit.
        controllers.wait_until(lambda: may("admin", "list", "ias"), "the roles to be aggregated")
        requests = [("list", "ias"), ("create", "ias"), ("patch", "ias", "--subresource=status")]
        expected = {"view": [True, False, False], "edit": [True, True, False], "admin": [True, True, True]}
        wait_for(lambda: {role: [may(role, *each) for each in requests] for role in tokens} == expected, "the rights")

    def helm(*arguments):
        kubeconfig = rig.api.write_kubeconfig(rig.folder / "admin", tokens["admin"])
        run([tool("helm"), f"--kubeconfig={kubeconfig}", f"--namespace={home.namespace}", *arguments])

    with pytest.raises(CommandFailed, match="forbidden"):
        helm("install", "wide", CHART, "--values", CHART / "ci/minimal-values.yaml")
    values = f"watchNamespaces={{{other.namespace}}},steerScaleDown=true,networkPolicy.enabled=true,tick=500ms"
    helm("install", "warmline", CHART, "--values", CHART / "ci/namespaced-values.yaml", f"--set={values}")

    pod = home.get("deployment", "warmline")["spec"]["template"]["spec"]
    [container] = pod["containers"]
    variables = {variable["name"]: variable["value"] for variable in container["env"]}
    operator = rig.start(container["args"], rig.api.token(home.namespace, pod["serviceAccountName"]), variables)
    refused = []

    def note_refusals(request):
        if "watch=" in request.query:
            return None
        answer = operator.api.ask_upstream(request)
        if answer[0] == 403:
            refused.append(request.path)
        return answer

    operator.api.tamper = note_refusals
    operator.await_ready()
    for name, rates in (("busy", [OVERLOAD]), ("idle", [LIGHT] * 2)):
        other.workload(name, rates)
        other.policy(name)
    other.await_above("busy", 1)
    other.await_below("idle", 2)
    other.await_status("idle", lambda status: status["lastScaleTime"], "its report")
    wait_for(lambda: other.events("busy"), "an event")
    assert operator.writes("/pods/idle")
    assert home.get("lease", "warmline")["spec"]["holderIdentity"]
    operator.stop()
    assert (refused, operator.process.returncode) == ([], 0)

    helm("uninstall", "warmline")
    assert other.replicas("busy") > 1
