"""What a backtest is of: the workload, its policy, and what files say of its replicas."""

from collections.abc import Callable
from dataclasses import dataclass

from warmline.api.spec import ScaleTargetRef, Server, Slo, Spec
from warmline.controller.policy import read_policy as read_installed
from warmline.errors import InputError
from warmline.kube.client import Workload
from warmline.kube.cluster import Cluster, parse_workload, spell
from warmline.kube.subject import list_policies
from warmline.kube.transport import KubeError
from warmline.tools.backtest.flags import BacktestFlags
from warmline.tools.plan.policy import MOST_REPLICAS, slo_of
from warmline.tools.policy_file import Policy
from warmline.tools.profile.configured import configured
from warmline.tools.profile.format import Batching, BatchProfile
from warmline.tools.profile.read import ReadOptions, read_profile

_POLICY_KINDS = ("ias", "inferenceautoscaler", "inferenceautoscalers")
_GIVE_A_POLICY = "give --slo, as in --slo 200ms, or --policy with the file that `warmline init` prints"
_FEWEST_ALLOWED, _ALLOWED_RATIO = 10, 4


@dataclass(frozen=True, slots=True)
class Subject:
    namespace: str
    target: ScaleTargetRef
    # None where the flags stand for one.
    policy: Policy | None
    slo: Slo

    def spec(self, server: Server, most_replicas: int) -> Spec:
        """The policy's, or else the default one, with room above the most replicas that ran."""
        if self.policy:
            return self.policy.spec.model_copy(update={"slo": self.slo, "server": server})
        allowed = min(MOST_REPLICAS, max(_FEWEST_ALLOWED, _ALLOWED_RATIO * most_replicas))
        return Spec.model_construct(scale_target_ref=self.target, server=server, slo=self.slo, max_replicas=allowed)


def find_subject(
    name: str, flags: BacktestFlags, namespace: str, policy: Policy | None, connect: Callable[[str], Cluster]
) -> Subject:
    """`policy` is the file's. `connect` is called only for an installed one, with advice in case it fails."""
    if name.endswith((".yaml", ".yml")):
        raise InputError(
            f"NAME is a workload or an installed policy; for a file, write deployment/NAME --policy {name}"
        )
    kind = name.rpartition("/")[0]
    names_policy = kind.lower().partition(".")[0] in _POLICY_KINDS
    if policy:
        if not _is_called(name, names_policy, policy):
            raise InputError(
                f"{flags.policy} is a policy for {spell(policy.spec.scale_target_ref)}, and not for {name[:100]}"
            )
    elif flags.times_s and not names_policy:
        return Subject(
            namespace, _target_of(name), None, slo_of(flags.percentile or 99, flags.slo_s, flags.ttft_s, flags.tpot_s)
        )
    else:
        policy = _installed(name, names_policy, connect(_GIVE_A_POLICY), namespace)
    spec = policy.spec
    flags.check_server(spec.server.kind)
    if flags.model or flags.step:
        raise InputError(
            f"{'--model' if flags.model else '--step'}: the policy names the model and its steps; leave it out"
        )
    slo = spec.slo.model_copy(update=flags.times_s | {"percentile": flags.percentile or spec.slo.percentile})
    return Subject(namespace, spec.scale_target_ref, policy, slo)


def _is_called(name: str, names_policy: bool, policy: Policy) -> bool:
    target = policy.spec.scale_target_ref
    if names_policy or "/" not in name:
        plain = name.rpartition("/")[2]
        return plain == policy.name or (plain == target.name and not names_policy)
    return Workload.of(_target_of(name)) == Workload.of(target)


def _installed(name: str, names_policy: bool, cluster: Cluster, namespace: str) -> Policy:
    try:
        bodies = list_policies(cluster.transport, namespace)
    except KubeError as error:
        raise InputError(f"cannot list the policies in namespace {namespace}: {error}; or {_GIVE_A_POLICY}") from None
    found = []
    for each in map(read_installed, bodies):
        if not isinstance(each.spec, str):
            found.append(Policy(each.ref.name, each.spec))
        elif each.ref.name == name.rpartition("/")[2]:
            raise InputError(f"the policy {each.ref.name} is not valid: {each.spec}")
    found = [each for each in found if _is_called(name, names_policy, each)]
    found = [each for each in found if each.name == name] or found
    if len(found) > 1:
        raise InputError(f"several policies are for {name}; name one of: {', '.join(each.name for each in found)}")
    if not found:
        raise InputError(f"no policy for {name[:100]} is installed in namespace {namespace}; {_GIVE_A_POLICY}")
    return found[0]


def read_replica(flags: BacktestFlags, policy: Policy | None) -> tuple[Batching, BatchProfile | None, list[str]]:
    """The batching settings that are known, the profile if one is given, and notes. A config.pbtxt comes first."""
    batching, notes = configured(flags.model_config)
    profile, known = None, {}
    if declared := policy and policy.spec.profile:
        known = declared.model_dump(include={"max_batch_size", "instances"}, by_alias=False)
        known["max_queue_delay_s"] = declared.max_queue_delay_s
    if flags.profile:
        found = read_profile(
            flags.profile, ReadOptions(kind="batch", instances=batching.instances if batching else None)
        )
        if not isinstance(found, BatchProfile):
            raise InputError(f"{flags.profile}: this profile is for a language model, and these pods run batches")
        profile = found
        known |= profile.batching.model_dump(exclude_defaults=True)
    return batching or Batching(**known), profile, notes


def _target_of(name: str) -> ScaleTargetRef:
    try:
        return parse_workload(name)
    except ValueError as error:
        raise InputError(str(error)) from None
