"""Advice on Triton's batching: the settings that need the fewest replicas, and ways to drop late requests."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from warmline.sim.server import ServerModel
from warmline.tools.plan.floor import nexus_floor
from warmline.tools.plan.search import replicas_for
from warmline.tools.plan.steady import (
    Load,
    Outcome,
    Service,
    fewest_replicas,
    holds_rate,
    rate_held,
    simulate,
    simulate_until_clear,
)
from warmline.tools.plan.text import outcome_cells, rate_text, time_text
from warmline.tools.profile.fit import batch_times_s
from warmline.tools.profile.format import BatchProfile
from warmline.tools.report.answer import Answer, Section, table_of
from warmline.wording import format_count, format_rate, format_share, significant

# An assumption: two batches at once on one GPU each take 1.8 times as long, which gains 11%.
DEFAULT_SLOWDOWN = 0.8
MOST_INSTANCES = 4
# How far the search goes above the present limit, and as a multiple of the largest batch that was measured.
_LARGEST_BATCH = 1024
_MOST_EXTRAPOLATION = 4
# As shares of the time that a batch of one leaves of the SLO.
_DELAY_SHARES = (0.05, 0.15, 0.4)
# As multiples of the Nexus batch.
_BATCH_FACTORS = (1, 1.25, 0.75, 1.5, 0.5, 2, 0.25, 4)
# A setting must hold this much more load to count as better, which is more than chance in a short run.
_CLEAR_GAIN = 1.03
# As a multiple of what a replica can serve.
OVERLOAD = 1.25
# The share of the SLO that a queue timeout leaves for the network.
NETWORK_SHARE = 0.02
# A queue that is cut short forgets quickly, so a short run will do.
_OVERLOAD_REQUESTS = 100_000


class Setting(NamedTuple):
    server: ServerModel
    # At the fewest replicas that hold the SLO with it. None if no count does.
    outcome: Outcome | None

    @property
    def replicas(self) -> float:
        return self.outcome.replicas if self.outcome else math.inf


def answer(service: Service, load: Load, profile: BatchProfile | None) -> Answer:
    """Its headline goes after the plan's. `profile` is the one that the server's times come from, if any."""
    server, sizes = service.server, [round(point.batch_size) for point in profile.table] if profile else []
    measured = sizes[-1] if sizes else None
    # One measured size says nothing of others.
    reach = _LARGEST_BATCH if not sizes else sizes[-1] * (_MOST_EXTRAPOLATION if len(set(sizes)) > 1 else 1)
    largest_batch = max(server.max_batch, min(reach, _LARGEST_BATCH))
    if server.batch_times_s and profile:
        service = service.with_server(replace(server, batch_times_s=batch_times_s(profile, largest_batch)))
    elif server.batch_times_s:
        largest_batch = len(server.batch_times_s)
    present = _sized(service, load)
    advised = present if service.plainly_unmet else _advised(service, load, present, measured, largest_batch)
    if advised.outcome is None:
        return Answer("No other batching settings hold it.", figures={"batching": None, "dropping": None})

    is_past_profile = advised.server.max_batch > (measured or math.inf)
    figures = _figures(advised) | {
        "config_pbtxt": _config_lines(advised.server),
        "concurrent_slowdown": advised.server.concurrent_slowdown,
        "is_past_profile": is_past_profile,
        "present": _figures(present) | {"at_advised_replicas": simulate(service, load, advised.replicas)},
    }
    headline = "No other batching settings save a replica."
    if advised.replicas < present.replicas:
        headline = f"With the advised batching settings, {format_count(advised.replicas, 'replica')} would hold it."
    section = _section(present, advised, measured if is_past_profile else None)
    dropping = _dropping(service.with_server(advised.server), load, round(advised.replicas))
    return Answer(headline, [section], {"batching": figures}).followed_by(dropping)


def _advised(service: Service, load: Load, present: Setting, measured: int | None, largest_batch: int) -> Setting:
    """The simplest setting that needs the fewest replicas."""
    full = replicas_for(load.requests_per_s, service.max_requests_per_s)
    fleet = round(present.replicas) if present.outcome else 2 * full
    advised, best_rps = Setting(service.server, None), 0.0
    for kind in _kinds(service, measured, largest_batch):
        if advised.replicas == 1:
            break
        best, best_rps = _best_of(kind, service.unshared, load, fleet, best_rps)
        # The long search is spent only on a setting that may save a replica.
        if best and load.requests_per_s / (best_rps * _CLEAR_GAIN) <= advised.replicas - 1:
            advised = min(advised, _sized(service.with_server(best), load), key=lambda setting: setting.replicas)
    if advised.outcome:
        advised = _trimmed(advised, service, load)
    if advised.replicas < present.replicas:
        most = measured if measured and advised.server.max_batch <= measured else largest_batch
        return _made_sure(advised, service, load, most)
    return present if present.replicas < advised.replicas else advised


def _sized(service: Service, load: Load) -> Setting:
    count = fewest_replicas(service, load)
    has_cores = count and count.answer.replicas <= (service.host.most_replicas or math.inf)
    return Setting(service.server, count.answer if count and has_cores else None)


def _best_of(
    servers: list[ServerModel], service: Service, load: Load, fleet: int, to_beat_rps: float
) -> tuple[ServerModel | None, float]:
    """One short run rules out most: those that do not hold clearly more than the best so far."""
    best = None
    for server in servers:
        candidate = service.with_server(server)
        if to_beat_rps and not holds_rate(candidate, load, fleet, to_beat_rps * _CLEAR_GAIN, rough=True):
            continue
        if (held_rps := rate_held(candidate, load, fleet, rough=True)) > to_beat_rps:
            best, to_beat_rps = server, held_rps
    return best, to_beat_rps


def _trimmed(setting: Setting, service: Service, load: Load) -> Setting:
    """A higher limit costs GPU memory, so it is raised only to the first power of two that surely does as well."""
    for power in range(service.server.max_batch.bit_length(), (setting.server.max_batch - 1).bit_length()):
        trimmed = service.with_server(replace(setting.server, max_batch=2**power))
        if simulate_until_clear(trimmed, load, setting.replicas, service.short_run).surely_holds:
            outcome = simulate(trimmed, load, setting.replicas)
            return Setting(trimmed.server, outcome) if outcome.holds else setting
    return setting


def _made_sure(setting: Setting, service: Service, load: Load, largest_batch: int) -> Setting:
    """A limit that only just holds is as likely to miss on a real server. A higher one may hold with room to spare."""
    if setting.outcome is None or setting.outcome.surely_holds:
        return setting
    for factor in (2, 4):
        wider = replace(setting.server, max_batch=min(largest_batch, factor * setting.server.max_batch))
        outcome = simulate(service.with_server(wider), load, setting.replicas)
        if outcome.surely_holds:
            return Setting(wider, outcome)
    return setting


def _kinds(service: Service, measured_batch: int | None, largest_batch: int) -> Iterator[list[ServerModel]]:
    """Settings in groups, the simplest first.

    The present batch limit, lower ones, higher ones, a delay, more instances; then the same for unmeasured sizes.
    """
    plain = replace(service.server, instances=1, max_queue_delay_s=0.0, preferred_batches=())
    measured = min(largest_batch, measured_batch or largest_batch)
    first = replace(plain, max_batch=min(plain.max_batch, measured))
    yield [first]
    slack_s = service.gpu_budget_s - plain.batch_s(1)
    delays_s = sorted({round(significant(slack_s * share, 2), 6) for share in _DELAY_SHARES if slack_s > 1e-4})
    for least, most in ((1, measured), (measured + 1, largest_batch)):
        for instances in sorted({*range(1, MOST_INSTANCES + 1), service.server.instances}):
            widest = replace(plain, instances=instances, max_batch=most)
            sizes = [size for size in _sizes(widest, service.gpu_budget_s, first.max_batch) if least <= size <= most]
            servers = [replace(widest, max_batch=size) for size in sizes]
            yield [server for server in servers if server.max_batch <= plain.max_batch and server != first]
            yield [server for server in servers if server.max_batch > plain.max_batch]
            yield [
                replace(one, max_queue_delay_s=wait_s) for one in servers if one.max_batch > 1 for wait_s in delays_s
            ]


def _sizes(server: ServerModel, budget_s: float, present: int) -> list[int]:
    """The likeliest first. A table of times can have a sweet spot anywhere, so its best is among them."""
    floor = nexus_floor(server, budget_s, 1.0)
    nexus = floor.batch_size if floor else 1
    sweet = max(range(1, nexus + 1), key=lambda size: round(size / server.batch_s(size), 6))
    around = (min(server.max_batch, math.ceil(nexus * factor)) for factor in _BATCH_FACTORS)
    return list(dict.fromkeys([sweet, *around, 1, present]))


def _section(present: Setting, advised: Setting, measured_up_to: int | None) -> Section:
    """`measured_up_to` is the profile's largest batch, if the advice goes past it."""
    server, is_kept = advised.server, advised.server == present.server
    rows = {"present, advised": advised} if is_kept else {"present": present, "advised": advised}
    table = table_of(
        {"": name, "Max batch": str(each.max_batch), "Delay": time_text(each.max_queue_delay_s)}
        | {"Instances": str(each.instances), **(outcome_cells(outcome) if outcome else {"Replicas": "none"})}
        for name, (each, outcome) in rows.items()
    )
    text = [
        f"A batch is assumed to take {server.concurrent_slowdown:.0%} longer for each other batch that runs beside it "
        "(--concurrent-slowdown)."
    ]
    if measured_up_to:
        text.append(f"The profile measured batches only up to {measured_up_to}. Profile {server.max_batch} first.")
    if is_kept:
        return Section("Batching", ["Keep the present settings.", *text], table=table)
    if advised.outcome and not advised.outcome.surely_holds:
        text.append("Whether the advised settings hold on that count is too close to call, so allow for one more.")
    if present.server.preferred_batches and not server.preferred_batches:
        text.append("Take preferred_batch_size out: the advised settings have none.")
    slowdown = f" and --concurrent-slowdown {server.concurrent_slowdown:g}" * (server.instances > 1)
    text.append(
        f"Check that the model and the GPU's memory allow the advised settings. Plan again with them{slowdown} for "
        "their cost and policy. Change only these lines of config.pbtxt, whose count of instances is for each GPU:"
    )
    return Section("Batching", text, table=table, code=_config_lines(server))


def _figures(setting: Setting) -> dict[str, object]:
    return {
        "max_batch_size": setting.server.max_batch,
        "max_queue_delay_s": setting.server.max_queue_delay_s,
        "instances": setting.server.instances,
        "replicas": setting.replicas,
        "predicted": setting.outcome,
    }


def _dropping(service: Service, load: Load, replicas: int) -> Answer:
    """Early dropping keeps a request only if a whole batch that starts now would end in time.

    Triton sees only how long a request has waited, so the nearest that it comes is a timeout of the SLO less a batch.
    """
    service = service.unshared
    floor = nexus_floor(service.server, service.gpu_budget_s, 1.0)
    size = floor.batch_size if floor else 1
    server = replace(service.server, max_batch=size, max_queue_delay_s=0.0, preferred_batches=())
    server = replace(server, max_queue_size=0, timeout_s=math.inf, has_queue_policy=False)
    batch_s = server.batch_s(size) * server.busy_stretch
    wait_us = math.floor(1e6 * (service.gpu_budget_s - NETWORK_SHARE * service.slo.latency_s - batch_s) + 1e-3)
    if wait_us < 1:
        return Answer("", figures={"dropping": None})
    nearest = replace(server, timeout_s=wait_us / 1e6, has_queue_policy=True)
    overload_rps, config = OVERLOAD * server.max_requests_per_s, _config_lines(nearest)
    figures = {
        "max_batch_size": size,
        "queue_timeout_s": nearest.timeout_s,
        "config_pbtxt": config,
        "overload_rps": overload_rps,
    }
    table = [["Dropping", "Capacity", f"In SLO at {rate_text(overload_rps)}", "Mean batch"]]
    for way, title, one in (
        ("never", "never", server),
        ("late", "late: when it is too late", replace(server, drops="late")),
        ("early", "early: to keep batches full", replace(server, drops="early")),
        ("queue_timeout", "Triton's queue timeout", nearest),
    ):
        capacity_rps = rate_held(service.with_server(one), load, replicas)
        # Dropping at the GPU cannot shorten a queue for cores, so the overload is given enough of those.
        ample = service.with_ample_cores.with_server(one)
        overloaded = simulate(ample, load.at_rate(overload_rps * replicas), replicas, _OVERLOAD_REQUESTS)
        figures[way] = {
            "capacity_rps": capacity_rps or None,
            "overload_attainment": overloaded.attainment,
            "overload_dropped_share": overloaded.dropped_share,
            "overload_mean_batch": overloaded.mean_batch,
        }
        held = format_rate(significant(capacity_rps, 3)) if capacity_rps else "-"
        table.append([title, held, f"{overloaded.attainment:.0%}", outcome_cells(overloaded)["Batch"]])
    text = (
        "Capacity is the highest rate that holds the SLO. A dropped request is a miss, so dropping helps most in an "
        f"overload. Triton cannot drop early. It comes nearest with a queue timeout of {time_text(nearest.timeout_s)}, "
        f"which leaves time for a batch of {size}, and {NETWORK_SHARE:.0%} of the SLO for the network."
    )
    title = f"Dropping late requests, on one replica with batches of up to {size}"
    texts = [text, *_timeout_warning(service.with_server(nearest), load, replicas)]
    return Answer("", [Section(title, texts, table=table, code=config)], {"dropping": figures})


def _timeout_warning(service: Service, load: Load, replicas: int) -> Iterator[str]:
    """Nothing if the planned fleet also holds the SLO with the timeout."""
    outcome = simulate_until_clear(service, load, replicas, service.short_run)
    if not outcome.holds:
        yield (
            f"With that timeout, {format_count(replicas, 'replica')} would miss the SLO at the planned load: "
            f"{format_share(outcome.attainment)} of requests would be in time. Triton then often leaves a free "
            "instance idle until the next request arrives, so waiting requests time out, even at a low rate. "
            "Before you set it, put it in config.pbtxt and plan again with --model-config."
        )


def _config_lines(server: ServerModel) -> str:
    """No `kind` is named, so that Triton uses the GPUs if there are any."""
    batcher = [f"max_queue_delay_microseconds: {round(server.max_queue_delay_s * 1e6)}"]
    if server.preferred_batches:
        batcher.append(f"preferred_batch_size: [ {', '.join(map(str, server.preferred_batches))} ]")
    policy = [f"max_queue_size: {server.max_queue_size}"] if server.max_queue_size else []
    if server.has_queue_policy and server.timeout_s < math.inf:
        policy += ["timeout_action: REJECT", f"default_timeout_microseconds: {round(server.timeout_s * 1e6)}"]
    if policy:
        batcher.append(f"default_queue_policy {{ {' '.join(policy)} }}")
    settings = "".join(f"  {line}\n" for line in batcher)
    return (
        f"max_batch_size: {server.max_batch}\n"
        f"dynamic_batching {{\n{settings}}}\n"
        f"instance_group [ {{ count: {server.instances} }} ]\n"
    )
