"""`warmline init`: reads, proposes and prints."""

import json
import sys
import time
from dataclasses import replace
from typing import NoReturn

import typer
from pydantic import ValidationError

from warmline.api.spec import ScaleTargetRef, Slo, Spec
from warmline.cli.cluster import ClusterFlags, namespace_of, open_cluster, why_unread
from warmline.cli.errors import refuse
from warmline.cli.init.command import InitFlags
from warmline.cli.init.text import figures_of, warnings_of, yaml_of
from warmline.cli.prometheus import PrometheusFlags, try_prometheus
from warmline.cli.settings import to_settings
from warmline.cli.text import printable
from warmline.kube.cluster import Cluster
from warmline.kube.managed import is_owner, parse_owner_or_workload, read_ownership
from warmline.kube.services import ServiceAddress
from warmline.kube.transport import KubeError
from warmline.prometheus.client import PrometheusError
from warmline.prometheus.history.names import generated_names
from warmline.prometheus.settings import SignalSettings
from warmline.prometheus.source import Source
from warmline.prometheus.window.read import Question
from warmline.prometheus.window.survey import WindowError
from warmline.tools import window
from warmline.tools.init.findings import InCluster, InSeries, read_cluster, read_gateway_series, read_series
from warmline.tools.init.follower import USUAL_ADDRESS, Store, propose_follower
from warmline.tools.init.handover import handover
from warmline.tools.init.proposal import OBJECTIVE_FLAGS, Wishes, propose, spec_of

_LONGEST_S = 7 * 86_400
_FLAGS = OBJECTIVE_FLAGS | {"percentile": "--percentile", "model": "--model", "steps": "--step"}


def print_policy(workload: str, flags: InitFlags, cluster: ClusterFlags, prometheus: PrometheusFlags) -> None:
    try:
        named = parse_owner_or_workload(workload)
    except ValueError as error:
        refuse(str(error))
    length_s = window.length_of("--since", flags.since, _LONGEST_S)
    wishes, namespace, connected = _wishes(flags), namespace_of(cluster), open_cluster(cluster)
    found = _read_cluster(connected, namespace, named)
    source = try_prometheus(prometheus, cluster, namespace)
    series = source if isinstance(source, str) else _read_series(found, wishes, length_s, source)
    if isinstance(series, str):
        found = replace(found, notes=(*found.notes, f"Its models and latency could not be read: {series}."))
    known = None if isinstance(series, str) else series
    try:
        proposal = propose(found, known, wishes, time.time())
    except ValidationError as error:
        _refuse_for(error)
    following = None
    if flags.follower:
        spec, store = Spec.model_validate(spec_of(proposal.values)), _store(source, prometheus)
        try:
            following = propose_follower(connected.transport, found, spec, flags.follower, store)
        except ValueError as error:
            refuse(f"--follower {flags.follower}: {error}; use --follower keda")
        proposal = replace(proposal, notes=(*proposal.notes, *following.notes))
    steps = handover(found, following, cluster.again(), prometheus.given())
    if flags.as_json:
        typer.echo(json.dumps(figures_of(found, known, proposal, following, steps), indent=2, allow_nan=False))
        return
    typer.echo(yaml_of(found, proposal, following, steps))
    # In a file or a pipe, nobody may read the comments.
    if not sys.stdout.isatty():
        for warning in warnings_of(proposal):
            typer.echo(printable(warning), err=True)


def _read_cluster(connected: Cluster, namespace: str, target: ScaleTargetRef) -> InCluster:
    ownership = None
    try:
        ownership = read_ownership(connected.transport, namespace, target)
    except KubeError as error:
        # One who may read only a workload's /scale still gets a policy.
        if error.status != 403 or is_owner(target):
            refuse(why_unread(error, namespace, target))
    part = ownership.part if ownership else None
    if ownership and not part and is_owner(target):
        refuse(f"{ownership.owner} has no workload that Warmline can scale")
    target = part.target if part else target
    try:
        return read_cluster(connected, namespace, target, ownership)
    except KubeError as error:
        if error.status == 404 and ownership and part and part.conduct == "resets":
            refuse(f"{ownership.owner} has no {target.kind} {target.name} to scale; first {part.setting}")
        refuse(why_unread(error, namespace, target))


def _store(source: Source | str, flags: PrometheusFlags) -> Store:
    if isinstance(source, str):
        # Only to read the matchers as every command does.
        given = {
            "prometheus_url": USUAL_ADDRESS,
            "prometheus_headers": None,
            "prometheus_matchers": flags.prometheus_matchers,
        }
        return Store(None, to_settings(SignalSettings, given).prometheus_matchers)
    settings = source.settings
    address: str | None = settings.prometheus_url
    if source.place != address:
        service = ServiceAddress.parse(source.place.rpartition(" ")[2])
        host = f"http{'s' * service.is_https}://{service.name}.{service.namespace}.svc"
        address = f"{host}:{service.port}{service.path}" if service.port.isdigit() else None
    secrets = (settings.prometheus_bearer_token_file, settings.prometheus_username, settings.prometheus_cert_file)
    return Store(address, settings.prometheus_matchers, any((*secrets, settings.cloud, settings.prometheus_headers)))


def _wishes(flags: InitFlags) -> Wishes:
    given = zip(OBJECTIVE_FLAGS, (flags.slo, flags.ttft, flags.tpot), strict=True)
    objectives = {name: text for name, text in given if text is not None}
    try:
        Slo.model_validate({"latency": "1s", "percentile": flags.percentile} | objectives)
    except ValidationError as error:
        _refuse_for(error)
    if flags.model == "":
        refuse("--model: give a name")
    return Wishes(objectives, flags.percentile, flags.model, tuple(flags.steps or ()), flags.follower is not None)


def _refuse_for(error: ValidationError) -> NoReturn:
    fault = error.errors()[0]
    flag = next((f"{_FLAGS[part]}: " for part in map(str, fault["loc"]) if part in _FLAGS), "")
    refuse(flag + fault["msg"].removeprefix("Value error, ").replace("Input should be", "must be"))


def _read_series(found: InCluster, wishes: Wishes, length_s: int, source: Source) -> InSeries | str:
    """Or why they could not be read."""
    workload = found.workload
    if not workload.replicas and not generated_names(workload.target):
        return "it has no pods, and past ones cannot be told by their names"
    scope = window.scope_of(source, workload.namespace, workload.target, workload)
    try:
        end_s = window.now_of(source)
        question = Question(scope, end_s - length_s, end_s, wishes.model, wishes.steps)
        series = read_series(source.prometheus, question, wishes.percentile)
        # A server of a known type that is not scraped needs a scrape job, and not a gateway in its place.
        if series.server.kind.tells == "latency" if series else found.manifest.server_type is None:
            series = (
                read_gateway_series(source.prometheus, source.settings, question, found, wishes.percentile) or series
            )
        return series or (
            f"{source.place} has no series of a known server, web framework or gateway for its pods in the last "
            f"{window.spell_length(length_s)}; see that they are scraped, with the labels namespace and pod"
        )
    except PrometheusError as error:
        return str(error)
    except WindowError as error:
        refuse(str(error))
