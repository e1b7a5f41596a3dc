"""The peers' targets, tuned in hindsight on the first seed. Delete targets.json to tune them anew."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from benchmarks.contest.runs import USUAL, Arena, in_parallel
from warmline.sim.peers.tuning import tune

CACHE = Path(__file__).with_name("targets.json")

Entry = tuple[Arena, str]


def tuned_targets(entries: Iterable[Entry]) -> dict[Entry, float]:
    entries = list(dict.fromkeys(entries))
    cached: dict[str, float] = json.loads(CACHE.read_text()) if CACHE.exists() else {}
    # The usual setting goes first, because its target narrows the search in the others.
    for is_usual in (True, False):
        jobs = [
            (arena, peer, None if is_usual else cached[_key(arena._replace(setting=USUAL), peer)])
            for arena, peer in entries
            if (arena.setting == USUAL) == is_usual and _key(arena, peer) not in cached
        ]
        if jobs:
            cached |= {_key(*job[:2]): target for job, target in in_parallel(_tune, jobs, "Tuning peers").items()}
            CACHE.write_text(json.dumps(cached, indent=1, sort_keys=True) + "\n")
    return {entry: cached[_key(*entry)] for entry in entries}


def _key(arena: Arena, peer: str) -> str:
    return f"{arena.case}/{arena.cold_start_s}s/{arena.setting}/{peer}"


def _tune(job: tuple[Arena, str, float | None]) -> float:
    arena, key, near = job
    peer, scenario = arena.peer(key), arena.scenario(seed=0)
    if near is not None:
        low, high = near / 1.2, near * 1.15
        found = tune(replace(peer, target_range=lambda _: (low, high)), scenario, steps=5)
        # At an edge of the narrow range, the best may lie outside it.
        if low * 1.005 < found.target < high / 1.015:
            return found.target
    return tune(peer, scenario).target
