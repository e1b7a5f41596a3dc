"""The peers' targets, tuned in hindsight on the first seed. Delete targets.json to tune them anew."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from benchmarks.contest.runs import in_parallel
from benchmarks.llm.cases import CASES, DAYS
from benchmarks.llm.runs import ROSTER, Arena
from warmline.sim.peers.tuning import search

CACHE = Path(__file__).with_name("targets.json")
# Targets tried for each doubling, over the whole range and then near the best. An hour is 50 times quicker to play.
_DENSITIES_FOR_AN_HOUR, _DENSITIES_FOR_A_DAY = (4, 48), (1, 16)

Entry = tuple[Arena, str]


class Target(NamedTuple):
    target: float
    # As the search found them, for a run that leaves the peers out.
    gpu_hours: float
    attainment: float


def cached_targets(arenas: Iterable[Arena]) -> dict[Entry, Target]:
    cached = _read_cache()
    entries = ((arena, peer) for arena in arenas for peer in ROSTER)
    return {entry: Target(*cached[_key(*entry)]) for entry in entries if _key(*entry) in cached}


def tuned_targets(arenas: list[Arena]) -> dict[Entry, Target]:
    for arena in arenas:
        if jobs := [(arena._replace(seed=0), peer) for peer in ROSTER if _key(arena, peer) not in _read_cache()]:
            found = in_parallel(_tune, jobs, f"Tuning peers on {arena.case}")
            cached = _read_cache() | {_key(*job): list(target) for job, target in found.items()}
            lines = (f" {json.dumps(key)}: {json.dumps(cached[key])}" for key in sorted(cached))
            CACHE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return cached_targets(arenas)


def _read_cache() -> dict[str, list[float]]:
    return json.loads(CACHE.read_text()) if CACHE.exists() else {}


def _key(arena: Arena, peer: str) -> str:
    return f"{arena.case}/{arena.cold_start_s}s/{peer}"


def _tune(job: Entry) -> Target:
    arena, key = job
    densities = _DENSITIES_FOR_A_DAY if CASES[arena.case] in DAYS else _DENSITIES_FOR_AN_HOUR
    found = search(ROSTER[key], arena.scenario(), *densities)
    return Target(found.target, round(found.result.gpu_hours, 3), round(found.result.attainment, 7))
