"""Each case's best peer and its GPU-hours, kept so that Warmline can be run alone. A whole run writes them anew."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.contest.runs import Arena, Run, in_parallel, play
from benchmarks.contest.schedule import Results, peers_of
from benchmarks.contest.targets import tuned_targets

CACHE = Path(__file__).with_name("best_peers.json")

BestPeers = Mapping[Arena, tuple[str, float]]


def best_peers(arenas: Sequence[Arena]) -> BestPeers:
    """Those that are not kept yet are tuned and played first."""
    if missing := [arena.for_peers for arena in arenas if _key(arena) not in _read()]:
        targets = tuned_targets((arena, peer) for arena in missing for peer in peers_of(arena))
        runs = (Run(arena, peer, 0, target) for (arena, peer), target in targets.items())
        results = Results(targets, in_parallel(play, runs, "Replaying peers"))
        keep({arena: results.best_peer(arena) for arena in missing})
    kept = _read()
    return {arena: tuple(kept[_key(arena)]) for arena in arenas}


def keep(found: BestPeers) -> None:
    kept = _read() | {_key(arena): [peer, round(gpu_hours, 2)] for arena, (peer, gpu_hours) in found.items()}
    lines = (f" {json.dumps(key)}: {json.dumps(kept[key])}" for key in sorted(kept))
    CACHE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _read() -> dict[str, list]:
    return json.loads(CACHE.read_text()) if CACHE.exists() else {}


def _key(arena: Arena) -> str:
    return f"{arena.for_peers.case}/{arena.cold_start_s}s"
