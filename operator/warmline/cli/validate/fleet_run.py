"""`warmline validate fleet`: reads, judges and ends."""

from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import typer

from warmline.cli.cluster import ClusterFlags, namespace_of, target_of, try_workload
from warmline.cli.errors import BAD_INPUT, refuse
from warmline.cli.outputs import check_outputs, files_of, write_output
from warmline.cli.prometheus import PrometheusFlags, open_prometheus
from warmline.cli.text import printable
from warmline.cli.validate.checks import conclude
from warmline.cli.validate.fleet import FleetFlags
from warmline.cli.validate.fleet_text import figures_of, text_of
from warmline.errors import InputError
from warmline.kube.cluster import RunningWorkload, spell
from warmline.prometheus.history.names import template_in_name
from warmline.prometheus.window.gpus import read_gpu_window
from warmline.prometheus.window.read import Question, Window, read_window
from warmline.prometheus.window.survey import WindowError
from warmline.tools import window
from warmline.tools.profile.format import Batching, BatchProfile
from warmline.tools.profile.history.build import profile_of
from warmline.tools.profile.read import read_profile
from warmline.tools.profile.stored import profile_json
from warmline.tools.validate.fleet.evidence import gather
from warmline.tools.validate.fleet.judge import Judgement, judge
from warmline.wording import format_time

_LONGEST_S = 6 * 3600


def validate_fleet(workload: str, flags: FleetFlags, cluster: ClusterFlags, prometheus: PrometheusFlags) -> NoReturn:
    target, length_s = target_of(workload), window.length_of("--since", flags.since, _LONGEST_S)
    until_s = None if flags.until is None else window.time_of("--until", flags.until)
    if not 1 < flags.max_slowdown <= 100:
        refuse("--max-slowdown: must be above 1 and at most 100, such as 1.25")
    inputs = files_of(cluster, prometheus) | ({"the profile": flags.profile} if flags.profile else {})
    check_outputs({"--save-profile": flags.save_profile}, inputs)
    profile, namespace = _read_profile(flags.profile), namespace_of(cluster)
    source = open_prometheus(prometheus, cluster, namespace)
    found = try_workload(cluster, namespace, target) if until_s is None else "the cluster shows only the present"
    running = found if isinstance(found, RunningWorkload) else None
    if running and not running.replicas:
        refuse(f"{spell(target)} has no pods, so there is nothing to check; --until looks at an earlier time")
    ready_s = {each.pod.name: each.pod.start.ready_s or 0.0 for each in running.ready} if running else {}
    with window.reading_from(source):
        end_s = window.now_of(source)
        if until_s is not None and until_s > end_s:
            refuse(f"--until: that is in the future; Prometheus's clock says {format_time(end_s)}")
        end_s = until_s or end_s
        scope = window.scope_of(source, namespace, target, found)
        question = Question(scope, end_s - length_s, end_s, flags.model, flags.steps or (), ready_s)
        if (past := read_window(source.prometheus, question)) is None:
            when = f"in the {window.spell_length(length_s)} to {format_time(end_s)}"
            window.refuse_for_no_series(source, namespace, target, when)
        notes = _profile_notes(past, profile, flags)
        templates = {pod: template_in_name(target, pod) for pod in past.pods}
        evidence = gather(spell(target), past, running, templates, profile, flags.max_slowdown)
        if not evidence.members:
            last = format_time(max(each.last_scrape_s for each in past.pods.values()))
            refuse(f"no pod of {spell(target)} has been scraped since {last}; to look back from then, give --until")
        pods = {name for member in evidence.members for name in (member.name, *member.pod.workers)}
        gpus = read_gpu_window(source.prometheus, source.settings, namespace, pods, question.start_s, end_s)
    judgement = judge(evidence, gpus, namespace)
    if running is None:
        notes.append(f"Pods are told by their names, as {found}. One that is not scraped goes unseen.")
    is_saved = flags.save_profile is None or _save_profile(flags.save_profile, judgement, namespace)
    figures, text = figures_of(judgement, namespace, notes), text_of(judgement, namespace, notes)
    try:
        conclude(judgement.checks, figures, text, as_json=flags.as_json)
    except typer.Exit as ending:
        raise typer.Exit(ending.exit_code or (0 if is_saved else BAD_INPUT)) from None


def _read_profile(path: Path | None) -> BatchProfile | None:
    try:
        profile = None if path is None else read_profile(path)
    except InputError as error:
        refuse(str(error))
    if profile is not None and not isinstance(profile, BatchProfile):
        refuse(f"--profile: {path} is a language model's, whose replicas are held only against each other; omit it")
    return profile


def _profile_notes(past: Window, profile: BatchProfile | None, flags: FleetFlags) -> list[str]:
    """Refuses a profile that cannot apply."""
    server = past.server
    if server.kind.tells == "latency":
        refuse(
            "these pods tell only their latency, which mixes a replica's speed with its queue; they cannot be compared"
        )
    if server.generates_tokens:
        if flags.profile or flags.save_profile:
            flag = "--profile" if flags.profile else "--save-profile"
            refuse(f"{flag}: these pods run {server.type}, whose counters do not time batches by their size; omit it")
        return [
            f"These pods run {server.type}: they are compared by time per token, and have no batch or stages to check."
        ]
    if profile and server.steps and profile.model == server.model:
        steps = ", ".join(server.steps)
        refuse(f"--profile: it is of the ensemble {server.model}, which runs no batches; give one of a step: {steps}")
    if profile and profile.model and profile.model not in past.working_models:
        return [f"The profile is of a model named {profile.model}, and these pods serve {server.model}."]
    return []


def _save_profile(path: Path, judgement: Judgement, namespace: str) -> bool:
    evidence, past = judgement.evidence, judgement.evidence.window
    sound = {member.name: member for member in judgement.sound or evidence.measured}
    source = f"the counters of {evidence.name} in {namespace}, over {window.spell_length(past.end_s - past.start_s)}"
    given = evidence.profile
    try:
        profile = profile_of(
            replace(past, pods={name: own for name, own in past.pods.items() if name in sound}),
            {name: member.pod.template for name, member in sound.items()},
            given.batching if given else Batching(),
            f"{source} to {format_time(past.end_s)}",
            evidence.model,
        )
    except WindowError as error:
        typer.echo(printable(f"warmline: --save-profile: nothing was written, as {error}"), err=True)
        return False
    write_output(path, profile_json(profile) + "\n")
    return True
