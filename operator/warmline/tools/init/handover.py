"""The steps from whatever scales a workload now to a policy that does, in an order that never resets the count."""

import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from warmline.kube.managed import as_argument
from warmline.tools.init.findings import InCluster, policy_name
from warmline.tools.init.follower import Following

_KEEP_COUNT = '{"spec":{"advanced":{"restoreToOriginalReplicaCount":false}}}'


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
