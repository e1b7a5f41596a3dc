"""From whatever scales a workload now to a policy: a follower if one is wanted, and steps that keep the count."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from warmline.api.spec import Spec
from warmline.kube.follower import GAUGE, Follower, hpa_manifest, keeps_tolerance, scaled_object_manifest
from warmline.kube.incumbents import Incumbent
from warmline.kube.managed import as_argument
from warmline.kube.services import ServiceAddress
from warmline.kube.transport import Body, Transport
from warmline.prometheus.source import Source
from warmline.tools.gauge import gauge_query
from warmline.tools.init.findings import InCluster, Wishes, policy_name

_KINDS = {"keda": "ScaledObject", "hpa": "HorizontalPodAutoscaler"}
USUAL_ADDRESS = "http://prometheus-operated.monitoring.svc:9090"
# KEDA names its HPA keda-hpa-NAME, in at most 63 characters, and NAME ends in -warmline.
_LONGEST_STEM = 45
_CREDENTIALS = ("cloud", *(f"prometheus_{name}" for name in ("bearer_token_file", "username", "cert_file", "headers")))
_KEEP_COUNT = '{"spec":{"advanced":{"restoreToOriginalReplicaCount":false}}}'


class Following(NamedTuple):
    manifest: Body
    notes: tuple[str, ...]
    # The autoscaler whose name it takes, so that applying it replaces that one.
    replaced: Incumbent | None


def propose_follower(
    transport: Transport, found: InCluster, spec: Spec, wishes: Wishes, source: Source | str
) -> Following:
    """`source` may be why there is no Prometheus. Raises ValueError if this tool cannot follow the policy."""
    tool, settings = str(wishes.follower), None if isinstance(source, str) else source.settings
    namespace, target, policy = found.workload.namespace, found.workload.target, policy_name(found)
    # An owner's own autoscaler goes with its setting, and the owner may delete whatever has that name.
    is_owners = found.part is not None and found.part.conduct == "autoscales"
    replaced = next((old for old in found.incumbents if old.kind == _KINDS[tool] and not is_owners), None)
    name = replaced.name if replaced else f"{policy[:_LONGEST_STEM].rstrip('-.')}-warmline"
    sleeps = any(old.kind == "InferenceAutoscaler" and not old.min_replicas for old in found.incumbents)
    least = 0 if sleeps and tool == "hpa" else spec.min_warm_replicas
    is_exact = keeps_tolerance(transport, namespace, target, through_keda=tool == "keda")
    follower = Follower(namespace, name, policy, target, least, spec.max_replicas, is_exact)
    query, notes = gauge_query(namespace, policy, settings.prometheus_matchers if settings else wishes.matchers), []
    if tool == "hpa":
        manifest = hpa_manifest(follower)
        notes.append(
            f"An adapter for external.metrics.k8s.io must serve {GAUGE} as {query}, and nothing while that is empty."
        )
    else:
        address = None if isinstance(source, str) else _address_for_pods(source)
        manifest = scaled_object_manifest(follower, address or USUAL_ADDRESS, query)
        if address is None:
            notes.append("serverAddress is a guess. Set it to the Prometheus that scrapes Warmline.")
        elif urlsplit(address).hostname in ("localhost", "127.0.0.1", "::1"):
            notes.append("serverAddress is on this machine. Set it to an address that KEDA's pod can reach.")
        if settings and any(getattr(settings, name) for name in _CREDENTIALS):
            notes.append("Prometheus's credentials are not printed. Give them to KEDA in a TriggerAuthentication.")
    if not follower.zero_tolerance:
        notes.append(
            "No tolerance is set, since this cluster would not keep it. An HPA ignores a step within 10%, so from "
            "10 replicas Warmline makes small steps by way of a higher count: see docs/moving-from-keda.md."
        )
    return Following(manifest, tuple(notes), replaced)


def _address_for_pods(source: Source) -> str | None:
    if source.place == source.settings.prometheus_url:
        return source.place
    service = ServiceAddress.parse(source.place.rpartition(" ")[2])
    host = f"http{'s' * service.is_https}://{service.name}.{service.namespace}.svc"
    return f"{host}:{service.port}{service.path}" if service.port.isdigit() else None


class Step(NamedTuple):
    text: str
    commands: Sequence[str] = ()


def handover(
    found: InCluster, following: Following | None, cluster_flags: Sequence[str], prometheus_flags: Sequence[str]
) -> list[Step]:
    """The flags are as the user gave them, but Prometheus's come without their values, which may be secret."""
    name, workload = policy_name(found), as_argument(found.workload.target)
    there = shlex.join(["-n", found.workload.namespace, *cluster_flags])
    also = f" Add {', '.join(prometheus_flags)} as you did here." if prometheus_flags else ""
    backtest = Step(
        f"Save this as policy.yaml, and see what it would have done last week.{also}",
        [f"warmline backtest {workload} {there} --policy policy.yaml --since 7d"],
    )
    apply = [shlex.join(["kubectl", "apply", "-f", "policy.yaml", *cluster_flags]), f"warmline doctor {there}"]
    # An owner writes the workload's manifest, so its setting takes the place of a change to that.
    free = [] if found.part else [_free_the_count(found, there)]
    if following:
        replaces = f" This replaces the {old.kind} {old.name}." if (old := following.replaced) else ""
        return [
            backtest,
            Step("Install Warmline (docs/install.md) with serviceMonitor.enabled=true, so that its gauge is scraped."),
            *free,
            *_retire(found, there, following),
            Step(f"Apply both, and check the setup. The replicas follow the policy from then on.{replaces}", apply),
        ]
    return [
        backtest,
        Step("Install Warmline (docs/install.md), apply the policy, and check the setup.", apply),
        Step("Watch it in Shadow through a day's peak.", [f"warmline explain {name} {there}"]),
        *free,
        Step(
            "Switch it on, here and in policy.yaml.",
            [f"""kubectl patch ias {name} {there} --type merge -p '{{"spec":{{"mode":"Active"}}}}'"""],
        ),
        *_retire(found, there, None),
    ]


def _free_the_count(found: InCluster, there: str) -> Step:
    manifest = found.manifest
    if manifest.was_applied_with_replicas and manifest.manager is None:
        return Step(
            "Take `replicas` out of the workload's manifest, or each apply resets the count. Before you apply that "
            "manifest, run this command, or the workload drops to 1 replica.",
            [f"kubectl apply set-last-applied -f MANIFEST {there}"],
        )
    return Step(
        f"If the workload's manifest has `replicas`, {manifest.manager or 'whatever applies it'} will reset the "
        "count. Taking it out can drop the count to 1, once: see docs/moving-from-keda.md."
    )


def _retire(found: InCluster, there: str, following: Following | None) -> Iterator[Step]:
    """An Active policy stands down while an HPA is there, so this can follow the switch. Two HPAs cannot overlap."""
    if found.ownership and found.part and found.part.conduct != "leaves":
        yield Step(f"Stop {found.ownership.owner} from setting the count: {found.part.setting}.")
        if found.part.conduct == "autoscales":
            return
    also = "Take it out of Git too, and see that a chart does not bring `replicas` back."
    if following is None:
        also = f"Warmline does not scale until it is gone. {also} To keep it instead, run init with --follower {{}}."
    for old in found.incumbents:
        if following and old is following.replaced:
            continue
        if old.kind == "HorizontalPodAutoscaler":
            text = f"Delete the HPA, which leaves the count as it is. {also.format('hpa')}"
            yield Step(text, [f"kubectl delete hpa {old.name} {there}"])
        elif old.kind == "ScaledObject":
            it = f"scaledobject {shlex.quote(old.name)} {there}"
            keep = [] if old.restores_count is False else [f"kubectl patch {it} --type merge -p '{_KEEP_COUNT}'"]
            first = "Stop KEDA from restoring the original replica count. Then delete" if keep else "Delete"
            text = f"{first} the ScaledObject, and its HPA goes with it. {also.format('keda')}"
            yield Step(text, [*keep, f"kubectl delete {it}"])
