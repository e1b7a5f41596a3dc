"""The CRD on a real API server, which must agree with pydantic on every policy."""

import json
from pathlib import Path

import pytest

from tests.api.policies import BAD, GOOD, spec
from warmline.api.base import GROUP, KIND, VERSION
from warmline.api.crd import CRD_NAME
from warmline.api.spec import Spec

ROOT = Path(__file__).parents[2]
NAMESPACE = "crd"


@pytest.fixture(scope="module")
def kubectl(api_server):
    api_server.kubectl("apply", "--filename", ROOT / "crds")
    api_server.kubectl("wait", "--for=condition=Established", f"crd/{CRD_NAME}")
    api_server.kubectl("create", "namespace", NAMESPACE)
    yield lambda *args, **options: api_server.kubectl("--namespace", NAMESPACE, *args, **options)
    api_server.kubectl("delete", "ias", "--all", "--namespace", NAMESPACE)


def policy(name, **fields):
    return json.dumps({"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": name}} | fields)


def submit(kubectl, **fields):
    return kubectl("create", "--dry-run=server", "-o", "json", "-f", "-", stdin=policy("p", **fields), check=False)


@pytest.mark.parametrize("case", GOOD)
def test_a_good_policy_is_stored_as_pydantic_reads_it(kubectl, case):
    result = submit(kubectl, spec=GOOD[case])
    assert result.returncode == 0, result.stderr
    assert Spec.model_validate(json.loads(result.stdout)["spec"]) == Spec.model_validate(GOOD[case])


@pytest.mark.parametrize("case", BAD)
def test_a_bad_policy_is_refused_by_field(kubectl, case):
    bad, path, words = BAD[case]
    result = submit(kubectl, spec=bad)
    assert result.returncode == 1
    field = f"spec.{path}".rstrip(".")
    assert f"{field}: " in result.stderr or f'unknown field "{field}"' in result.stderr
    assert words.lower() in result.stderr.lower()


def test_a_policy_needs_a_spec(kubectl):
    assert "spec: Required" in submit(kubectl).stderr


def test_an_edit_is_checked_too(kubectl):
    kubectl("create", "-f", "-", stdin=policy("edited", spec=spec(minWarmReplicas=3)))
    result = kubectl("patch", "ias/edited", "--type=merge", "-p", '{"spec": {"maxReplicas": 2}}', check=False)
    assert "minWarmReplicas must not be above maxReplicas" in result.stderr


def test_status_is_a_subresource_and_shows_in_the_columns(kubectl):
    status = {
        "sloState": "Missed:AtMaximum",
        "readyReplicas": 6,
        "desiredReplicas": 9,
        "gpus": {"perReplica": 2, "current": 12, "desired": 18},
        "coldStart": {"duration": "4m10s", "leadTime": "4m40s", "source": "Measured", "samples": 3},
        "lastDecision": {
            "time": "2026-01-01T00:00:00Z",
            "reason": "Demand",
            "message": "Scaled 6 -> 9",
            "demandItemsPerSecond": 710.0,
            "headroomReplicas": 2.6,
        },
    }
    kubectl("create", "-f", "-", stdin=policy("shown", spec=spec(), status=status))
    assert "status" not in json.loads(kubectl("get", "ias/shown", "-o", "json").stdout)

    kubectl("patch", "ias/shown", "--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))

    stored = json.loads(kubectl("get", "ias/shown", "-o", "json").stdout)
    assert (stored["status"], stored["metadata"]["generation"]) == (status, 1)
    header, row = (line.split() for line in kubectl("get", "ias/shown").stdout.splitlines())
    assert header[:3] == ["NAME", "MODE", "SLO"]
    assert header[3:] == ["READY", "DESIRED", "GPUS", "HEADROOM", "COLD-START", "DEMAND", "REASON", "AGE"]
    assert row[:-1] == ["shown", "Active", "Missed:AtMaximum", "6", "9", "18", "2.6", "4m10s", "710", "Demand"]
    wide = kubectl("get", "ias/shown", "-o", "wide", "--no-headers").stdout.split()
    assert wide[len(row) :] == ["detector", "Scaled", "6", "->", "9"]
