import copy

import pytest
from typer.testing import CliRunner

from warmline import __version__
from warmline.api.crd import POLICY, crd_spec
from warmline.cli.main import app
from warmline.kube.installation import VERSION_LABEL
from warmline.kube.services import WrongAddressError, service_behind
from warmline.kube.transport import KubeError
from warmline.tools.doctor.installation import judge_crd


class Services:
    """Stands in for an API server that has these Services in the namespace mon."""

    def __init__(self):
        specs = {
            "plain": {"clusterIPs": ["10.96.0.7", "fd00::7"], "ports": [{"port": 80, "targetPort": 9090}]},
            "headless": {"clusterIP": "None", "ports": [{"port": 80, "targetPort": 9090}]},
            "outside": {"type": "ExternalName", "ports": [{"port": 80}]},
        }
        self.items = [{"metadata": {"namespace": "mon", "name": name}, "spec": spec} for name, spec in specs.items()]

    def call(self, _method, path, **_):
        if path == "/api/v1/services":
            return {"items": self.items, "metadata": {}}
        for each in self.items:
            if path == f"/api/v1/namespaces/mon/services/{each['metadata']['name']}":
                return each
        raise KubeError(404, "not found")


@pytest.mark.parametrize(
    ("url", "service"),
    [
        ("http://plain", "mon/plain:80"),
        ("http://plain.mon/prom", "mon/plain:80/prom"),
        ("https://plain.mon.svc.cluster.local.:80", "https://mon/plain:80"),
        ("http://10.96.0.7", "mon/plain:80"),
        ("http://[fd00::7]", "mon/plain:80"),
        ("http://pod-0.headless.mon.svc:9090", "mon/headless:80"),
        ("http://outside.mon.svc", None),
        ("http://example.com", None),
        ("http://plain.mon.example.com", None),
        ("http://absent.mon.svc.clusterset.local", None),
        ("http://10.96.0.8", None),
        ("http://plain.mon.svc/../../secrets", None),
    ],
)
def test_an_address_maps_only_to_a_service_of_the_cluster(url, service):
    found = service_behind(Services(), url, "mon")
    assert (found and str(found)) == service


@pytest.mark.parametrize("url", ["http://absent.mon.svc", "http://plain.other.svc.cluster.local", "http://plain:9090"])
def test_an_address_that_cannot_work(url):
    with pytest.raises(WrongAddressError):
        service_behind(Services(), url, "mon")


@pytest.mark.parametrize(
    ("operator", "label", "lacks_a_field", "verdict"),
    [
        (__version__, None, False, "ok"),
        (__version__, __version__, True, "fault"),
        ("99.0.0", None, False, "unknown"),
        ("99.0.0", None, True, "fault"),
        ("99.0.0", __version__, False, "fault"),
        ("99.9.0", "99.10.0", False, "ok"),
        ("0.0.1", None, False, "ok"),
        ("0.0.1", None, True, "unknown"),
        ("0.0.1", "0.0.1", True, "ok"),
    ],
)
def test_a_crds_age_is_against_the_operator_and_not_the_command(operator, label, lacks_a_field, verdict):
    spec = copy.deepcopy(crd_spec(POLICY))
    if lacks_a_field:
        del spec["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["schedules"]
    crd = {"metadata": {"labels": label and {VERSION_LABEL: label}}, "spec": spec}
    assert judge_crd(POLICY, crd, operator).verdict == verdict


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "no cluster to connect to"),
        (["-A", "detector"], "--all-namespaces checks every policy"),
        (["-A", "-n", "shop"], "--all-namespaces checks every policy"),
        (["--pod-label", "name"], "--pod-label needs --prometheus-url"),
    ],
)
def test_it_refuses_in_one_line(arguments, words, tmp_path):
    result = CliRunner().invoke(app, ["doctor", *arguments], env={"KUBECONFIG": str(tmp_path / "absent")})
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert words in result.stderr
