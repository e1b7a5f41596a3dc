"""A plan as a policy that is ready to apply."""

import re
from collections.abc import Sequence
from typing import Any

import yaml
from pydantic import BaseModel

from warmline.api.base import GROUP, KIND, VERSION
from warmline.api.spec import Slo, Spec
from warmline.sim.server import ServerModel
from warmline.tools.plan.flags import PlanFlags
from warmline.tools.policy_file import Policy
from warmline.tools.profile.format import Batching
from warmline.tools.profile.policy import exact_duration, policy_profile
from warmline.tools.replay.replica import Replica

MOST_REPLICAS = 10_000
UNNAMED = "model"
_LONGEST_NAME = 63
_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"


def policy_for(
    name: str,
    slo: Slo,
    *,
    min_warm_replicas: int,
    max_replicas: int,
    server: ServerModel | None = None,
    server_type: str = "triton",
    model: str | None = None,
    cold_start_s: float | None = None,
) -> Policy:
    """`name` is the Deployment's and the policy's, once it is fit to be one, and by default the model's too."""
    target = object_name(name)
    fields: dict[str, Any] = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": target},
        "server": {"type": server_type, "model": (model or name)[:253]},
        "slo": _fields_of(slo) | {"percentile": slo.percentile},
        "minWarmReplicas": min(min_warm_replicas, MOST_REPLICAS),
        "maxReplicas": min(max_replicas, MOST_REPLICAS),
    }
    if cold_start_s:
        fields["coldStart"] = {"initial": exact_duration(cold_start_s)}
    if server:
        fields["profile"] = _profile_of(server)
    return Policy(target, Spec.model_validate(fields))


def policy_of(flags: PlanFlags, replica: Replica | None, min_warm_replicas: int, max_replicas: int) -> Policy:
    """For a language model if there is no `replica`."""
    model = flags.model or (replica.profile.model if replica and replica.profile else None) or flags.name or UNNAMED
    return policy_for(
        flags.name or model,
        slo_of(flags.percentile, flags.slo_s, flags.ttft_s, flags.tpot_s),
        min_warm_replicas=min_warm_replicas,
        max_replicas=max_replicas,
        server=replica.server if replica else None,
        server_type="triton" if replica else flags.server_type,
        model=model,
        cold_start_s=flags.cold_start_s,
    )


def slo_of(
    percentile: float, latency_s: float | None, first_token_s: float | None = None, per_token_s: float | None = None
) -> Slo:
    times_s = {"latency": latency_s, "timeToFirstToken": first_token_s, "timePerOutputToken": per_token_s}
    named = {name: exact_duration(time_s) for name, time_s in times_s.items() if time_s}
    return Slo.model_validate(named | {"percentile": percentile})


def changed(policy: Policy, **fields: object) -> Policy:
    """With these fields of its spec replaced, as a manifest names and writes them."""
    return Policy(policy.name, Spec.model_validate(_fields_of(policy.spec) | fields))


def manifest_of(policy: Policy) -> dict[str, Any]:
    head = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND}
    return head | {"metadata": {"name": policy.name}, "spec": _fields_of(policy.spec)}


def as_yaml(policies: Sequence[Policy]) -> str:
    manifests = map(manifest_of, policies)
    return yaml.dump_all(manifests, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=116)


def object_name(text: str) -> str:
    """The nearest name that Kubernetes takes: Triton's `resnet50_v2` is `resnet50-v2`."""
    if len(text) <= 253 and re.fullmatch(rf"{_LABEL}(\.{_LABEL})*", text):
        return text
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:_LONGEST_NAME].strip("-") or UNNAMED


def _profile_of(server: ServerModel) -> dict[str, str | int]:
    batching = Batching(
        max_batch_size=server.max_batch, instances=server.instances, max_queue_delay_s=server.max_queue_delay_s
    )
    return policy_profile(batching, server)


def _fields_of(model: BaseModel) -> dict[str, Any]:
    """Those that were set. Pydantic's own dump would round the durations."""
    fields: dict[str, Any] = {}
    for name, field in type(model).model_fields.items():
        if name not in model.model_fields_set or (value := getattr(model, name)) is None:
            continue
        if isinstance(value, BaseModel):
            value = _fields_of(value)
        elif isinstance(value, float):
            value = exact_duration(value) if name.endswith("_s") else int(value) if value.is_integer() else value
        fields[field.alias or name] = value
    return fields


class _Dumper(yaml.SafeDumper):
    """Quotes what kubectl's YAML would take for a number or a truth value, and PyYAML's would not."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^(?:[ynYN]|[-+]?(?:0[obxOBX][0-9a-fA-F_]+|[0-9_.]+(?:[eE][-+]?[0-9]+)?))$"),
    None,
)
