"""The rights that `doctor` asks for are those that the chart grants, no more and no fewer."""

import pytest
import yaml

from e2e.testbed.cluster import CHECKOUT
from e2e.testbed.process import run
from e2e.testbed.tools import tool
from warmline.kube.installation import Right, read_operator
from warmline.tools.doctor.installation import needed_rights

CHART = CHECKOUT / "charts/warmline"
KINDS = [
    *(("apps", "deployments"), ("apps", "statefulsets")),
    *(("leaderworkerset.x-k8s.io", "leaderworkersets"), ("argoproj.io", "rollouts")),
]


@pytest.mark.parametrize("values", ["steerScaleDown=false", "steerScaleDown=true,watchNamespaces={vision,speech}"])
def test_the_needed_rights_are_the_charts(values):
    extra = "rbac.extraScaleTargets[0].apiGroup=argoproj.io,rbac.extraScaleTargets[0].resource=rollouts"
    options = [f"--values={CHART / 'ci/minimal-values.yaml'}", f"--set={values},{extra},crds.install=false"]
    rendered = run([tool("helm"), "template", "own", CHART, "--namespace=home", *options]).stdout
    objects = [each for each in yaml.safe_load_all(rendered) if each]
    [operator] = [read_operator(each) for each in objects if each["kind"] == "Deployment"]
    bound = {each["roleRef"]["name"] for each in objects if "roleRef" in each}
    granted = {
        Right(verb, group, resource, role["metadata"].get("namespace", ""), name)
        for role in objects
        if "rules" in role and role["metadata"]["name"] in bound
        for rule in role["rules"]
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
    }

    targets = [Right("get", *kind, namespace) for kind in KINDS for namespace in operator.watched or [""]]
    assert set(needed_rights(operator, targets)) == granted
