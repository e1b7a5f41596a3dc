"""The count that a policy in Publish gives its HPA, and how the HPA follows it. Times are on a monotonic clock."""

import itertools
import math
from collections import deque

from warmline.api.duration import format_duration
from warmline.controller.outcome import Finding
from warmline.kube.client import Hpa
from warmline.kube.follower import FOLLOWER_DELAY_S
from warmline.wording import format_count

_KEPT_DELAYS = 8
_PATIENCE_TICKS, _PATIENCE_DELAYS = 12, 3


class Follower:
    """For one target. While the HPA has yet to apply a count, the decision treats it as applied, as in Active."""

    def __init__(self) -> None:
        self.published: int | None = None
        self._wanted: int | None = None
        # The count that the HPA should set, and when it was published. None once the HPA has set it.
        self._awaited: tuple[int, float] | None = None
        self._actual: int | None = None
        self._still_since_s = math.inf
        self._is_in_flight = False
        self._delays_s: deque[float] = deque(maxlen=_KEPT_DELAYS)

    @property
    def delay_s(self) -> float:
        return max(self._delays_s, default=FOLLOWER_DELAY_S)

    @property
    def awaited(self) -> int:
        """The count that the HPA is about to set, if any."""
        return self._awaited[0] if self._awaited else 0

    def count_to_decide_from(self, actual: int, tick_s: float, now_s: float) -> int:
        if self._awaited is not None and actual == self._awaited[0]:
            if self._is_in_flight:
                self._delays_s.append(now_s - self._awaited[1])
            self._awaited, self._is_in_flight = None, self.published != self._wanted
        elif self._awaited is not None:
            self._still_since_s = self._still_since_s if actual == self._actual else now_s
            patience_s = max(_PATIENCE_TICKS * tick_s, _PATIENCE_DELAYS * self.delay_s)
            self._is_in_flight = now_s - self._still_since_s < patience_s
        else:
            self._is_in_flight = False
        self._actual = actual
        return self._wanted if self._is_in_flight and self._wanted is not None else actual

    def publish(self, wanted: int, published: int, hpa: Hpa | None, now_s: float) -> bool:
        """Returns whether this is a new change of the count."""
        assert self._actual is not None
        actual, is_new = self._actual, wanted != (self._actual if self._wanted is None else self._wanted)
        # A step to a count that is out of the HPA's bounds is still awaited, so that it is reported.
        reached = min(published, max(wanted, hpa.max_replicas)) if hpa else published
        if reached == actual or (hpa is not None and hpa.ignores(actual, published)):
            self._awaited = None
        elif self._awaited is None:
            self._awaited, self._still_since_s, self._is_in_flight = (reached, now_s), now_s, True
        elif self._awaited[0] != reached:
            self._awaited = reached, now_s
        self._wanted, self.published = wanted, published
        return is_new and (wanted != actual or self._is_in_flight)

    def finding(self, hpa: Hpa | None, now_s: float) -> Finding:
        if hpa is None:
            message = (
                "the policy is in Publish mode, but no HPA or ScaledObject scales the target, so nothing changes "
                "its replicas. Apply one from warmline init --follower"
            )
            return Finding("False", "NoFollower", message)
        if self._awaited is not None and not self._is_in_flight:
            message = (
                f"the HPA '{hpa.name}' has left the target at {format_count(self._actual or 0, 'replica')} for "
                f"{format_duration(round(now_s - self._still_since_s))}, although Warmline's published replica count "
                f"is {self.published}. Run warmline doctor"
            )
            return Finding("False", "NotFollowed", message)
        if self._awaited is None and self._wanted != self._actual:
            message = (
                f"Warmline wants {self._wanted} replicas in place of {self._actual}, but the HPA '{hpa.name}' ignores "
                "so small a change. Warmline cannot ask for a larger one, because of maxReplicas or the GPUBudget. "
                'On Kubernetes 1.35 or later, set the HPA\'s tolerance to "0"'
            )
            return Finding("True", "WithinTolerance", message)
        return Finding(
            "True",
            "Followed",
            f"the HPA '{hpa.name}' applies the replica count that Warmline publishes",
        )


def count_to_publish(actual: int, wanted: int, most: int, hpa: Hpa | None, *, is_cut: bool = False) -> int:
    """An HPA ignores a change within its tolerance, so such a change is made in two large steps, via a higher count.

    The extra pods are the newest, so they are removed first, usually before they have started. When a budget forces the
    count down there is no room above, so the first step goes lower instead.
    """
    if hpa is None or wanted == actual or not hpa.ignores(actual, wanted):
        return wanted
    if is_cut and wanted < actual:
        return next((each for each in range(wanted, 0, -1) if not hpa.ignores(actual, each)), wanted)
    if hpa.down_tolerance < 1:
        counts = itertools.count(max(actual, wanted) + 1)
        higher = next(each for each in counts if not (hpa.ignores(actual, each) or hpa.ignores(each, wanted)))
        if higher <= most:
            return higher
    least_up = next(each for each in itertools.count(actual + 1) if not hpa.ignores(actual, each))
    # The HPA checks its tolerance before it applies its maxReplicas, so publishing more than that maximum works.
    return least_up if wanted > actual and min(least_up, hpa.max_replicas) <= most else wanted
