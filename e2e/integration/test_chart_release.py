"""The chart's life on a real API server: install, upgrade, uninstall, and the rights that it grants."""

import json
import re
import shutil
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from e2e.testbed.api_server import ApiServer
from e2e.testbed.process import run
from e2e.testbed.tools import tool
from e2e.testbed.wait import wait_for
from warmline.api.base import GROUP
from warmline.api.crd import CRD_NAME
from warmline.cli.main import app

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/warmline"
NAMESPACE = "warmline"
CRD_NAMES = sorted(yaml.safe_load(path.read_text())["metadata"]["name"] for path in ROOT.glob(f"crds/{GROUP}_*.yaml"))
OPERATOR_RIGHTS = {
    (GROUP, "inferenceautoscalers"): {"get", "list", "watch"},
    (GROUP, "inferenceautoscalers/status"): {"patch"},
    ("", "pods"): {"list", "watch"},
    ("autoscaling", "horizontalpodautoscalers"): {"list"},
    ("", "events"): {"create"},
    ("apps", "replicasets"): {"get"},
    ("resource.k8s.io", "resourceclaims"): {"get"},
    ("resource.k8s.io", "resourceclaimtemplates"): {"get"},
    ("apps", "deployments"): {"get"},
    ("apps", "deployments/scale"): {"get", "patch"},
    ("apps", "statefulsets"): {"get"},
    ("apps", "statefulsets/scale"): {"get", "patch"},
    ("leaderworkerset.x-k8s.io", "leaderworkersets"): {"get"},
    ("leaderworkerset.x-k8s.io", "leaderworkersets/scale"): {"get", "patch"},
}
BUDGET_RIGHTS = {
    (GROUP, "gpubudgets"): {"list"},
    (GROUP, "gpubudgets/status"): {"patch"},
    ("", "namespaces"): {"list"},
}
LEASE_RIGHTS = {
    ("coordination.k8s.io", "leases"): {"create"},
    ("coordination.k8s.io", "leases/warmline"): {"get", "update"},
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    # Its own, because the shared one has a CRD that no release owns.
    with ApiServer(tmp_path_factory.mktemp("chart")) as server:
        for namespace in (NAMESPACE, "vision", "speech"):
            server.kubectl("create", "namespace", namespace)
        server.kubectl("label", "namespace", NAMESPACE, "pod-security.kubernetes.io/enforce=restricted")
        yield server


@pytest.fixture(autouse=True)
def _no_release_is_left(server):
    yield
    helm(server, "uninstall", "warmline", "--ignore-not-found")
    server.kubectl("delete", "crd", *CRD_NAMES, "--ignore-not-found")


def helm(server, *args):
    return run([tool("helm"), "--kubeconfig", server.kubeconfig, "--namespace", NAMESPACE, *args]).stdout


def install(server, *options, chart=CHART, values="minimal-values.yaml"):
    notes = helm(server, "upgrade", "--install", "warmline", chart, "--values", CHART / "ci" / values, *options)
    server.kubectl("wait", "--for=condition=Established", f"crd/{CRD_NAME}")
    return notes


def rights(server, namespace, account="warmline"):
    review = {
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SelfSubjectRulesReview",
        "spec": {"namespace": namespace},
    }
    path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
    user = f"--as=system:serviceaccount:{NAMESPACE}:{account}"
    answer = server.kubectl("create", user, "--raw", path, "-f", "-", stdin=json.dumps(review)).stdout
    found = {}
    for rule in json.loads(answer)["status"]["resourceRules"]:
        for group in rule["apiGroups"]:
            for resource in rule["resources"]:
                for named in [f"{resource}/{name}" for name in rule.get("resourceNames", [])] or [resource]:
                    found.setdefault((group, named), set()).update(rule["verbs"])
    return found


def assert_granted(server, namespace, expected):
    def granted():
        everyones = rights(server, namespace, account="anyone")
        return {target: verbs for target, verbs in rights(server, namespace).items() if everyones.get(target) != verbs}

    wait_for(lambda: granted() == expected, f"the operator's rights in {namespace}", timeout_s=10, describe=granted)


def test_the_commands_in_the_notes_have_these_flags(server):
    commands = re.findall(r"^ +warmline (\w+) (.*)", install(server), re.M)
    assert [name for name, _ in commands] == ["init", "doctor", "status", "explain"]
    for name, arguments in commands:
        flags = {flag for each in get_command(app).commands[name].params for flag in each.opts}
        assert set(re.findall(r"--[\w-]+", arguments)) <= flags


def test_the_operator_has_the_listed_rights_and_no_others(server):
    install(server)
    assert_granted(server, "vision", OPERATOR_RIGHTS | BUDGET_RIGHTS)
    assert_granted(server, NAMESPACE, OPERATOR_RIGHTS | BUDGET_RIGHTS | LEASE_RIGHTS)


def test_rights_follow_watched_namespaces_extra_kinds_and_steering(server):
    install(server)
    install(server, "--set=serviceMonitor.enabled=false", values="full-values.yaml")

    added = {
        ("argoproj.io", "rollouts"): {"get"},
        ("argoproj.io", "rollouts/scale"): {"get", "patch"},
        ("", "pods"): {"list", "watch", "patch"},
    }
    for namespace in ("vision", "speech"):
        assert_granted(server, namespace, OPERATOR_RIGHTS | added)
    assert_granted(server, "default", {})
    assert_granted(server, NAMESPACE, LEASE_RIGHTS)
    accepted = server.kubectl("get", "pdb,networkpolicy", "-n", NAMESPACE, "-o", "name").stdout.split()
    assert accepted == ["poddisruptionbudget.policy/warmline", "networkpolicy.networking.k8s.io/warmline"]


def test_the_pod_is_admitted_at_the_restricted_level(server):
    install(server, "--set=serviceMonitor.enabled=false", values="full-values.yaml")
    deployment = json.loads(server.kubectl("get", "deployment/warmline", "-n", NAMESPACE, "-o", "json").stdout)
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": deployment["spec"]["template"]["spec"]}

    def submit():
        return server.kubectl(
            "create", "--dry-run=server", "-n", NAMESPACE, "-f", "-", stdin=json.dumps(pod), check=False
        )

    assert submit().stderr == ""
    del pod["spec"]["securityContext"]
    assert "violates PodSecurity" in submit().stderr


def test_the_agent_is_admitted_in_its_own_namespace_and_not_in_the_operators(server):
    def submit(namespace):
        found = server.kubectl("get", "daemonset/warmline-agent", "-n", "warmline-agent", "-o", "json").stdout
        spec = json.loads(found)["spec"]["template"]["spec"]
        pod = json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec})
        return server.kubectl("create", "--dry-run=server", "-n", namespace, "-f", "-", stdin=pod, check=False).stderr

    install(server, "--set=agent.enabled=true,agent.mig=true,networkPolicy.enabled=true")
    assert submit("warmline-agent") == ""
    assert "violates PodSecurity" in submit(NAMESPACE)

    install(server)
    assert server.kubectl("get", "daemonsets", "-A", "-o", "name").stdout == ""
    assert "Terminating" in server.kubectl("get", "namespace/warmline-agent").stdout


def test_an_upgrade_changes_the_crd(server, tmp_path):
    older = shutil.copytree(CHART, tmp_path / "older")
    crd = older / "templates/crd.yaml"
    crd.write_text(crd.read_text().replace("riseTime", "olderName"))

    def apply_policy():
        return server.kubectl("apply", "-f", ROOT / "examples/policy-full.yaml", check=False)

    install(server, chart=older)
    assert 'unknown field "spec.spike.riseTime"' in apply_policy().stderr
    install(server)
    wait_for(lambda: apply_policy().returncode == 0, "the new field to be accepted")


def test_policies_outlive_an_uninstall_and_a_new_install(server):
    install(server)
    server.kubectl("apply", "-f", ROOT / "examples/policy.yaml")

    def policy_uid():
        return server.kubectl("get", "ias/detector", "-o", "jsonpath={.metadata.uid}").stdout

    before = policy_uid()
    helm(server, "uninstall", "warmline")
    kinds = "deployments,services,serviceaccounts,pdb,roles,rolebindings,clusterroles,clusterrolebindings,crds"
    left = server.kubectl("get", kinds, "-A", "-l", "app.kubernetes.io/name=warmline", "-o", "name").stdout.split()
    assert left == [f"customresourcedefinition.apiextensions.k8s.io/{name}" for name in CRD_NAMES]
    assert policy_uid() == before

    install(server)
    assert policy_uid() == before


def test_a_release_can_take_over_a_crd_that_was_applied_by_hand(server):
    server.kubectl("apply", "-f", ROOT / "crds")
    install(server, "--take-ownership")
    annotations = json.loads(server.kubectl("get", "crd", CRD_NAME, "-o", "json").stdout)["metadata"]["annotations"]
    assert annotations["meta.helm.sh/release-name"] == "warmline"


def test_a_second_release_for_other_namespaces_collides_with_nothing(server):
    install(server, "--set=watchNamespaces={vision}")
    options = ["--values", CHART / "ci/minimal-values.yaml", "--set=watchNamespaces={speech},crds.install=false"]
    helm(server, "install", "second", CHART, *options)
    helm(server, "upgrade", "second", CHART, "--reset-then-reuse-values")
    assert rights(server, "speech", account="second-warmline").items() >= OPERATOR_RIGHTS.items()

    helm(server, "uninstall", "second")
    assert_granted(server, "vision", OPERATOR_RIGHTS)
