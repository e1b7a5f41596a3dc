"""A proposal as commented YAML, and as JSON."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from warmline.kube.cluster import spell
from warmline.servers.types import SERVER_TYPES
from warmline.tools.init.findings import InCluster
from warmline.tools.init.handover import Step
from warmline.tools.init.policy import Fleet, ProposedPolicy
from warmline.tools.init.proposal import Proposal, spec_of
from warmline.wording import format_count, printable

_WIDTH = 110
# A word or a duration, other than what some YAML reader takes for a number, a truth value or nothing.
_PLAIN = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z][-\w./]*|(?:[0-9.]+[um]?[smh])+", re.I | re.A)
_PROFILE_HINT = "Optional: Warmline learns a replica's capacity sooner if you give these values from config.pbtxt:"


def yaml_of(proposed: ProposedPolicy, steps: Sequence[Step] = ()) -> str:
    proposal, following, manifest = proposed.proposal, proposed.following, proposed.manifest
    lines = _comment(_summary(proposed.found))
    for note in proposal.notes:
        lines += _comment(note, "# Note: ")
    lines += [f"apiVersion: {manifest['apiVersion']}", f"kind: {manifest['kind']}", "metadata:"]
    lines += [f"  {name}: {_inline(value)}" for name, value in manifest["metadata"].items()]
    lines += ["spec:", *_spec_lines(proposal)]
    if following:
        lines += ["---", yaml.safe_dump(following.manifest, sort_keys=False, width=10**6).rstrip()]
    lines += ["", "# Next steps:"] if steps else []
    for number, step in enumerate(steps, 1):
        lines += _comment(step.text, f"# {number}. ")
        lines += (f"#      {printable(command)}" for command in step.commands)
    return "\n".join(lines)


def warnings_of(proposal: Proposal) -> list[str]:
    guesses = ", ".join(f"{each.path} {each.value}" for each in proposal.values if each.is_guess)
    return [
        *(f"Note: {note}" for note in proposal.notes),
        *[f"Check these values, which are guesses: {guesses}"] * bool(guesses),
    ]


def summary_of(fleet: Fleet) -> Iterator[str]:
    """What was found and what was skipped. It is for standard error, so that the YAML can go to kubectl."""
    yield from (f"Note: {note}" for note in fleet.notes)
    for each in fleet.policies:
        name = f"{spell(each.found.workload.target)} in {each.found.workload.namespace}"
        yield f"Wrote a Shadow policy for {name}."
        yield from (f"  {warning}" for warning in warnings_of(each.proposal))
    yield from (f"Skipped {each.workload} in {each.namespace}: {each.why}." for each in fleet.skipped)
    if fleet.others:
        yield f"Skipped {format_count(fleet.others, 'workload')} with no GPU and no known inference server."
    if fleet.policies:
        yield "Once the YAML is applied with kubectl, run warmline status. A policy in Shadow mode scales nothing."
    else:
        yield "Found no inference workload that needs a policy. To write one anyway, name it, as in deployment/NAME."


def fleet_figures_of(fleet: Fleet) -> dict[str, Any]:
    return {
        "policies": list(map(figures_of, fleet.policies)),
        "skipped": [each._asdict() for each in fleet.skipped],
        "other_workloads": fleet.others,
        "notes": fleet.notes,
    }


def figures_of(proposed: ProposedPolicy, steps: Sequence[Step] = ()) -> dict[str, Any]:
    found, series, proposal, following = proposed.found, proposed.series, proposed.proposal, proposed.following
    return {
        "policy": proposed.manifest,
        "follower": following.manifest if following else None,
        "sources": [
            {"field": each.path, "source": each.source, "is_guess": each.is_guess}
            for each in proposal.values
            if each.source
        ],
        "wanted_replicas": found.workload.wanted_replicas,
        "gpus_per_replica": found.manifest.gpus_per_replica,
        "cold_start_s": proposal.cold_start and proposal.cold_start.duration_s,
        "other_models": series.other_models if series else [],
        "latencies": [
            {"name": name, "mean_s": each.mean_s, "tail_s": each.tail_s, "percentile": each.tail_percentile}
            for name, each in (series.latency if series else {}).items()
        ],
        "autoscalers": [
            {key: getattr(each, key) for key in ("kind", "name", "min_replicas", "max_replicas")}
            for each in found.incumbents
        ],
        "next_steps": [step._asdict() for step in steps],
        "notes": proposal.notes,
    }


def _summary(found: InCluster) -> str:
    count, gpus = found.workload.wanted_replicas, found.manifest.gpus_per_replica
    each = "" if gpus is None else f" of {gpus:.3g} GPU{'s' * (gpus != 1)}" if gpus else " with no GPU requested"
    scalers = " and ".join(f"the {old.kind} {old.name}" for old in found.incumbents)
    scaled = f"scaled by {scalers}" if scalers else "and no autoscaler was found"
    return f"{spell(found.workload.target)} has {count} replica{'s' * (count != 1)}{each}, {scaled}."


def _spec_lines(proposal: Proposal) -> Iterator[str]:
    last_group = ""
    for each in proposal.values:
        group, _, name = each.path.rpartition(".")
        if group and group != last_group:
            yield f"  {group}:"
        last_group, indent = group, "    " if group else "  "
        yield from _comment("A GUESS. " * each.is_guess + each.source, f"{indent}# ")
        if isinstance(each.value, list):
            yield from (f"{indent}{name}:", *(f"{indent}  - {_inline(item)}" for item in each.value))
        else:
            yield f"{indent}{name}: {_inline(each.value)}"
    if proposal.cold_start is None:
        yield "  # No running pod shows the cold start. Until one is measured, Warmline assumes 10m, or this:"
        yield "  # coldStart: {initial: 5m}"
    if SERVER_TYPES[spec_of(proposal.values)["server"]["type"]].tells == "batches":
        yield from _comment(_PROFILE_HINT, "  # ")
        yield "  # profile: {maxBatchSize: 16, instances: 1}"


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name}: {_inline(each)}' for name, each in value.items())}}}"
    if not isinstance(value, str) or _PLAIN.fullmatch(value):
        return str(value)
    return yaml.safe_dump(value, default_style='"', width=10**6).strip()


def _comment(text: str, start: str = "# ") -> list[str]:
    """A line break in a model's name would end the comment, and what follows would be applied."""
    further = start[: start.index("#") + 1].ljust(len(start))
    return textwrap.wrap(
        printable(text), _WIDTH, initial_indent=start, subsequent_indent=further, break_on_hyphens=False
    )
