"""Whether the CRDs are there, and hold all that the operator writes."""

import re
from collections.abc import Iterator
from typing import Any

from warmline import __version__
from warmline.api.base import GROUP, VERSION
from warmline.api.crd import BUDGET, POLICY, Resource, crd_spec
from warmline.kube.installation import VERSION_LABEL
from warmline.kube.reading import get_if_there
from warmline.kube.transport import Body, KubeError, Transport
from warmline.tools.doctor.findings import Subject
from warmline.tools.validate.check import Check, Verdict
from warmline.wording import listed

_CLUSTER = Subject("cluster")
_FIX = "upgrade the chart with crds.install=true, or run `kubectl apply -f crds/` from the operator's version"
_CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def check_crds(transport: Transport, operator_versions: list[str | None]) -> Check:
    # Anyone may ask what is served.
    discovery = get_if_there(transport, f"/apis/{GROUP}/{VERSION}") or {}
    served = {each["name"] for each in discovery.get("resources", ())}
    if not served and not operator_versions:
        return _CLUSTER.fault("crds", "Warmline is not installed", "install the chart, as docs/install.md says")
    if absent := [each.crd_name for each in (POLICY, BUDGET) if each.plural not in served]:
        return _CLUSTER.fault("crds", f"the cluster lacks {' and '.join(absent)}", _FIX)
    version = max((each or __version__ for each in operator_versions), key=_number, default=__version__)
    try:
        checks = [
            judge_crd(each, transport.call("GET", f"{_CRDS}/{each.crd_name}"), version) for each in (POLICY, BUDGET)
        ]
    except KubeError as error:
        return _CLUSTER.refused("crds", "read the CRDs to tell their age, but both are there", error)
    return max(checks, key=lambda check: list(Verdict).index(check.verdict))


def judge_crd(resource: Resource, crd: Body, operator_version: str) -> Check:
    """This command knows its own version's fields. For another version, only the chart's label may tell."""
    lacking = sorted(set(_fields(_schema(crd_spec(resource)))).difference(_fields(_schema(crd["spec"]))))
    own, operator = _number(__version__), _number(operator_version)
    label = (crd["metadata"].get("labels") or {}).get(VERSION_LABEL)
    if lacking and operator >= own:
        roots = [field for field in lacking if field.rpartition(".")[0] not in lacking]
        return _CLUSTER.fault(
            "crds", f"{resource.crd_name} is older than the operator: it lacks {listed(roots, 3)}", _FIX
        )
    if (not lacking and operator <= own) or (label and _number(label) >= operator):
        return _CLUSTER.ok("crds", "both are installed and up to date")
    if label:
        return _CLUSTER.fault("crds", f"{resource.crd_name} is of {label}, and the operator {operator_version}", _FIX)
    why = f"both are there, but this command ({__version__}) does not know the fields of {operator_version}"
    return _CLUSTER.unknown("crds", why, "use the command of the operator's version")


def _schema(spec: Body) -> Any:
    return next((each["schema"]["openAPIV3Schema"] for each in spec["versions"] if each["name"] == VERSION), {})


def _fields(schema: Any, path: str = "") -> Iterator[str]:
    for name, inner in schema.get("items", schema).get("properties", {}).items():
        yield path + name
        yield from _fields(inner, f"{path}{name}.")


def _number(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))
