"""Whether the replicas get even shares of the requests, beyond what chance explains."""

from typing import NamedTuple

import numpy as np

from warmline.tools.validate.check import Check, Verdict
from warmline.tools.validate.fleet.evidence import Evidence

_TOLERANCE = 0.2
_STANDARD_ERRORS = 3.0
_BLOCKS, _POINTS_A_BLOCK = 10, 24
# With more doubt than this, even a replica that gets nothing would pass.
_MOST_ERROR = (1 - _TOLERANCE) / _STANDARD_ERRORS


class Share(NamedTuple):
    # A replica's requests over an even share of them, while it and a sibling were both scraped.
    share: float
    error: float


def measure_shares(evidence: Evidence) -> dict[str, Share]:
    window, members = evidence.window, [member for member in evidence.scraped if member.state != "new"]
    loads = {member.name: own for member in members if (own := member.loads(window.server.model))}
    if len(loads) < 2:
        return {}
    start_s = min(own[0].start_s for own in loads.values())
    times_s, step_s = np.linspace(start_s, window.end_s, _BLOCKS * _POINTS_A_BLOCK, endpoint=False, retstep=True)
    counts = np.full((len(loads), len(times_s)), np.nan)
    for row, own in zip(counts, loads.values(), strict=True):
        for load in own:
            # A request that the model failed was still sent to this pod.
            sent_per_s = load.arrivals_per_s + load.errors / load.duration_s
            row[(times_s >= load.start_s) & (times_s < load.end_s)] = sent_per_s * step_s
    pods = np.isfinite(counts).sum(axis=0)
    even = np.nansum(counts, axis=0) / np.maximum(pods, 1)
    burstiness = max(1.0, min(shape.burstiness for shape in evidence.shapes.values()))
    shares = {}
    for name, row in zip(loads, counts, strict=True):
        is_shared = np.isfinite(row) & (pods > 1)
        if (expected := even[is_shared].sum()) <= 0:
            continue
        share = row[is_shared].sum() / expected
        # Connections last, so a pod's luck can too. Blocks of time show how far its share wanders.
        gaps = [block.sum() for block in np.array_split((row - share * even)[is_shared], _BLOCKS)]
        by_chance = burstiness * (even * (1 - 1 / np.maximum(pods, 1)))[is_shared].sum()
        variance = max(by_chance, np.square(gaps).sum() * _BLOCKS / (_BLOCKS - 1))
        shares[name] = Share(float(share), float(np.sqrt(variance) / expected))
    return shares


def check_balance(evidence: Evidence, shares: dict[str, Share]) -> list[Check]:
    if len(evidence.scraped) < 2:
        return []
    expected = f"{1 - _TOLERANCE:.0%} to {1 + _TOLERANCE:.0%}, and what chance adds"
    is_uneven = any(abs(each.share - 1) > _TOLERANCE + _STANDARD_ERRORS * each.error for each in shares.values())
    if len(shares) < 2 or (not is_uneven and max(each.error for each in shares.values()) > _MOST_ERROR):
        cause = "Send more load, or give a longer --since."
        return [Check("balance", evidence.name, "too few requests to tell", expected, Verdict.UNKNOWN, cause)]
    least, most = min(shares, key=shares.__getitem__), max(shares, key=shares.__getitem__)
    low, high = shares[least].share, shares[most].share
    if not is_uneven:
        return [Check("balance", evidence.name, f"{low:.0%} to {high:.0%} of an even share", expected, Verdict.OK)]
    measured = f"{least} gets {low:.0%} of an even share, and {most} {high:.0%}"
    cause = "Unless one is slow, balance each request: a Service balances connections, and gRPC clients keep theirs."
    return [Check("balance", evidence.name, measured, expected, Verdict.FAULT, cause)]
