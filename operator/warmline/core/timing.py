"""Time constants. All follow from the cold start and from how often a new sample comes, so none needs tuning."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Timing:
    cold_start_s: float
    # The time between a pod's samples: the scrape interval, or the tick if that is longer.
    sample_s: float
    tick_s: float
    # How long after a scrape its samples can be read, and after a decision an HPA follows it.
    delay_s: float = 0.0

    @property
    def lead_s(self) -> float:
        """From a rise in demand until a pod ordered for it is Ready."""
        return self.cold_start_s + self.sample_s + self.tick_s + self.delay_s

    @property
    def few_samples_s(self) -> float:
        """The shortest time that gives a reliable load, and the longest time without samples that is not a gap."""
        return 4 * self.sample_s

    @property
    def signal_hold_s(self) -> float:
        # After a signal problem, a scale-down waits for a lead time of good samples, as a removed replica takes that
        # long to get back.
        return max(self.lead_s, self.few_samples_s)

    @property
    def linger_s(self) -> float:
        """How long a finding stays after it was last seen, so that noise does not make it flap."""
        return 20 * self.sample_s

    @property
    def scale_down_step_s(self) -> float:
        # Long enough to see how the remaining replicas take the load.
        return max(self.lead_s / 4, self.few_samples_s)
