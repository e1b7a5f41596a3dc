"""A sliding-window maximum of counts, each with its own expiry time."""

# (until when, count): each later and lower than the one before, so the first is the highest.
Peaks = tuple[tuple[float, int], ...]


def with_count(peaks: Peaks, count: int, now_s: float, hold_s: float) -> Peaks:
    until_s = now_s + hold_s
    kept = [(end_s, old) for end_s, old in peaks if end_s > now_s and (end_s > until_s or old > count)]
    if not any(end_s >= until_s and old >= count for end_s, old in kept):
        kept.append((until_s, count))
    return tuple(sorted(kept))
