"""Advice on Triton's batching: the settings that need the fewest replicas, and ways to drop late requests."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from warmline.sim.server import ServerModel
from warmline.tools.plan.floor import nexus_floor
from warmline.tools.plan.rate import plainly_unmet
from warmline.tools.plan.search import replicas_for
from warmline.tools.plan.steady import (
    Load,
    Outcome,
    Service,
    fewest_replicas,
    holds_rate,
    longest_run,
    rate_held,
    simulate,
    simulate_until_clear,
)
from warmline.tools.profile.fit import batch_times_s
from warmline.tools.profile.format import BatchProfile
from warmline.wording import significant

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

Way = Literal["never", "late", "early", "queue_timeout"]


class Setting(NamedTuple):
    server: ServerModel
    # At the fewest replicas that hold the SLO with it. None if no count does.
    outcome: Outcome | None

    @property
    def replicas(self) -> float:
        return self.outcome.replicas if self.outcome else math.inf


@dataclass(frozen=True, slots=True)
class Advice:
    current: Setting
    # None if no setting holds the SLO.
    advised: Setting | None
    # How the present settings fare on the advised count.
    current_at_advised: Outcome | None
    settings_tried: int
    measured_batch: int | None

    @property
    def is_past_profile(self) -> bool:
        return bool(self.advised and self.advised.server.max_batch > (self.measured_batch or math.inf))


def advise_batching(service: Service, load: Load, profile: BatchProfile | None = None) -> Advice:
    """`profile` is the one that the server's times come from, if any."""
    server, sizes = service.server, [round(point.batch_size) for point in profile.table] if profile else []
    measured_batch = sizes[-1] if sizes else None
    # One measured size says nothing of others.
    reach = _LARGEST_BATCH if not sizes else sizes[-1] * (_MOST_EXTRAPOLATION if len(set(sizes)) > 1 else 1)
    largest_batch = max(server.max_batch, min(reach, _LARGEST_BATCH))
    if server.batch_times_s and profile:
        server = replace(server, batch_times_s=batch_times_s(profile, largest_batch))
    elif server.batch_times_s:
        largest_batch = len(server.batch_times_s)
    service = service.with_server(server)
    if plainly_unmet(service):
        return Advice(Setting(service.server, None), None, None, 0, measured_batch)
    current = _sized(service, load)
    full = replicas_for(load.requests_per_s, service.max_requests_per_s)
    fleet = round(current.replicas) if current.outcome else 2 * full
    # Each of these needs fewer replicas than the simpler one before it. The last is advised.
    steps: list[Setting] = []
    best_rps, tried = 0.0, 0
    for kind in _kinds(service, measured_batch, largest_batch):
        if steps and steps[-1].replicas == 1:
            break
        tried += len(kind)
        best, best_rps = _best_of(kind, service.unshared, load, fleet, best_rps)
        fewest = steps[-1].replicas if steps else math.inf
        # The long search is spent only on a setting that may save a replica.
        if best and load.requests_per_s / (best_rps * _CLEAR_GAIN) <= fewest - 1:
            setting = _sized(service.with_server(best), load)
            steps += [setting] * (setting.replicas < fewest)
    if steps:
        steps[-1] = _trimmed(steps[-1], service, load)
    if steps and steps[-1].replicas < current.replicas:
        is_measured = measured_batch is not None and steps[-1].server.max_batch <= measured_batch
        steps[-1] = _made_sure(steps[-1], service, load, sizes[-1] if is_measured else largest_batch)
    if current.replicas < (steps[-1].replicas if steps else math.inf):
        steps.append(current)
    advised = steps[-1] if steps else None
    at_advised = simulate(service, load, advised.replicas, longest_run(service.slo)) if advised else None
    return Advice(current, advised, at_advised, tried, measured_batch)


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
        if simulate_until_clear(trimmed, load, setting.replicas, longest_run(service.slo) // 7).surely_holds:
            outcome = simulate(trimmed, load, setting.replicas, longest_run(service.slo))
            return Setting(trimmed.server, outcome) if outcome.holds else setting
    return setting


def _made_sure(setting: Setting, service: Service, load: Load, largest_batch: int) -> Setting:
    """A limit that only just holds is as likely to miss on a real server. A higher one may hold with room to spare."""
    if setting.outcome is None or setting.outcome.surely_holds:
        return setting
    for factor in (2, 4):
        wider = replace(setting.server, max_batch=min(largest_batch, factor * setting.server.max_batch))
        outcome = simulate(service.with_server(wider), load, setting.replicas, longest_run(service.slo))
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


class WayOutcome(NamedTuple):
    # What a replica holds within the SLO, a dropped request being a miss.
    capacity_rps: float
    overloaded: Outcome


@dataclass(frozen=True, slots=True)
class Dropping:
    # The settings that come nearest to early dropping in Triton. All ways share its batch limit.
    nearest: ServerModel
    # For each replica.
    overload_rps: float
    ways: dict[Way, WayOutcome]


def compare_dropping(service: Service, load: Load, replicas: int = 1) -> Dropping | None:
    """None if even a batch of one leaves no time to wait.

    Early dropping keeps a request only if a whole batch that starts now would end in time. Triton sees only how long
    a request has waited, so the nearest that it comes is a timeout of the SLO less a whole batch.
    """
    service = service.unshared
    floor = nexus_floor(service.server, service.gpu_budget_s, 1.0)
    server = replace(
        service.server,
        max_batch=floor.batch_size if floor else 1,
        max_queue_delay_s=0.0,
        preferred_batches=(),
        max_queue_size=0,
        timeout_s=math.inf,
        has_queue_policy=False,
    )
    batch_s = server.batch_s(server.max_batch) * server.busy_stretch
    wait_us = math.floor(1e6 * (service.gpu_budget_s - NETWORK_SHARE * service.slo.latency_s - batch_s) + 1e-3)
    if wait_us < 1:
        return None
    servers: dict[Way, ServerModel] = {
        "never": server,
        "late": replace(server, drops="late"),
        "early": replace(server, drops="early"),
        "queue_timeout": replace(server, timeout_s=wait_us / 1e6, has_queue_policy=True),
    }
    overload_rps = OVERLOAD * server.max_requests_per_s
    overload = load.at_rate(overload_rps * replicas)
    # Dropping at the GPU cannot shorten a queue for cores, so the overload is given enough of those.
    ample = service.with_ample_cores
    ways = {
        way: WayOutcome(
            rate_held(service.with_server(one), load, replicas),
            simulate(ample.with_server(one), overload, replicas, _OVERLOAD_REQUESTS),
        )
        for way, one in servers.items()
    }
    return Dropping(servers["queue_timeout"], overload_rps, ways)
