"""The demo from start to end, on a cluster that is already up."""

import time

import yaml
from rich.console import Console

from e2e.demo import scenario, wording
from e2e.demo.summary import summary
from e2e.demo.views import open_view
from e2e.demo.watch import Moment, Watch
from e2e.testbed.bed import Bed
from e2e.testbed.load import Load
from e2e.testbed.policy import Policy
from e2e.testbed.wait import wait_for
from e2e.testbed.workload import Workload

_LOOK_EVERY_S = 1
# The generator stops by itself soon after the scenario does, whatever becomes of this process.
_LOAD_LIMIT_S = scenario.DURATION_S + 300


class NothingScaled(RuntimeError):
    pass


def tell(bed: Bed, console: Console) -> list[Moment]:
    workload, load = _start_service(bed, console)
    policy = _add_warmline(bed, workload, console)

    console.out(f"\nTo look around from another terminal:\n{bed.cluster.kubectl_command_line()} get ias,pods -A")
    _heading(console, f"Sending load for {wording.clock(scenario.DURATION_S)}, up to {scenario.PEAK_RATE:g} req/s")
    started_s = load.play(scenario.LOAD_POINTS)
    moments = _follow(Watch(policy, load, started_s), console)
    requests = load.report().since(started_s)

    for command in (("describe", "ias", policy.workload.name), ("get", "ias")):
        _heading(console, f"$ kubectl {' '.join(command)}")
        console.out(bed.cluster.kubectl(*command, f"--namespace={scenario.NAMESPACE}").stdout.rstrip())
    _heading(console, "Summary")
    console.out(summary(moments, requests), end="\n\n")
    if len({moment.replicas for moment in moments}) == 1:
        raise NothingScaled(f"Warmline never changed the replicas. Its log ends:\n{bed.release.log()[-3000:]}")
    return moments


def _start_service(bed: Bed, console: Console) -> tuple[Workload, Load]:
    """Like a user's, the service has its traffic before Warmline comes. Traffic that began later would be a rise."""
    model = scenario.MODEL
    console.out(
        f"Starting real Triton pods. In place of a GPU their model sleeps: {model.load_delay_s:g} s to load,\n"
        f"{wording.latency(model.beta_s)} for a batch of up to {model.knee_items} requests, "
        f"and {wording.latency(model.past_knee_s)} for each further request.\n"
        f"After each batch the server idles for {wording.latency(model.gap_s)}. Warmline is told none of this."
    )
    workload = Workload(bed.cluster, scenario.NAMESPACE, model, replicas=scenario.MIN_WARM_REPLICAS)
    load = Load(workload, max_requests=round(scenario.PEAK_RATE * _LOAD_LIMIT_S), max_duration_s=_LOAD_LIMIT_S)
    workload.wait_until_ready()
    load.hold(scenario.PHASES[0].end_rate)
    return workload, load


def _add_warmline(bed: Bed, workload: Workload, console: Console) -> Policy:
    console.out("Installing the chart with Helm")
    bed.release.install()

    policy = Policy(
        workload,
        latency=f"{scenario.SLO_S * 1000:g}ms",
        min_warm_replicas=scenario.MIN_WARM_REPLICAS,
        max_replicas=scenario.MAX_REPLICAS,
    )
    _heading(console, "The policy")
    console.out(yaml.safe_dump(policy.manifest, default_flow_style=None, sort_keys=False).rstrip())
    wait_for(policy.decision, "Warmline's first decision", timeout_s=60, describe=bed.release.log)
    return policy


def _follow(watch: Watch, console: Console) -> list[Moment]:
    moments: list[Moment] = []
    with open_view(console) as show:
        while True:
            # A busy laptop can drop a call.
            moments.append(wait_for(watch.look, "the cluster to answer", retry_on=(OSError,)))
            show(moments)
            if moments[-1].elapsed_s >= scenario.DURATION_S:
                return moments
            time.sleep(_LOOK_EVERY_S)


def _heading(console: Console, text: str) -> None:
    console.out(f"\n{text}", style="bold")
