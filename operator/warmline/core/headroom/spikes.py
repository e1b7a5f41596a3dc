"""The largest spike in demand within one lead time. It sets the headroom while the history is too short to replay."""

from dataclasses import dataclass

# A rise is a spike if, beyond its noise, it multiplies the demand by this.
_SPIKE_RATIO = 3.0
_QUIET_RATIO = 2.0
_NOISE_DEVIATIONS = 2.0


@dataclass(frozen=True, slots=True)
class Spikes:
    # (time, items a second) of the lows within the last lead time: each later and higher than the one before.
    lows: tuple[tuple[float, float], ...] = ()
    largest_items_per_s: float = 0.0
    highest_items_per_s: float = 0.0

    def with_sample(self, items_per_s: float, noise_items_per_s: float, lead_s: float, now_s: float) -> "Spikes":
        margin = _NOISE_DEVIATIONS * noise_items_per_s
        lows = [(at_s, low) for at_s, low in self.lows if 0 <= now_s - at_s <= lead_s and low < items_per_s + margin]
        largest = self.largest_items_per_s
        if lows and items_per_s - margin > _SPIKE_RATIO * lows[0][1]:
            largest = max(largest, items_per_s - margin - lows[0][1])
        # Only a drop from earlier traffic counts as a low, so that the first start of traffic is not a spike.
        is_quiet = items_per_s < self.highest_items_per_s / _QUIET_RATIO
        if is_quiet and (not lows or now_s - lows[-1][0] >= lead_s / 16):
            lows.append((now_s, items_per_s + margin))
        return Spikes(tuple(lows), largest, max(self.highest_items_per_s, items_per_s))
