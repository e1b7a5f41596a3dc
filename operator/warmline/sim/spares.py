"""Spare nodes in the simulator. A node is ordered for each pod, and goes with it."""

import bisect


class SpareNodes:
    def __init__(self, node_wait_s: float) -> None:
        self._node_wait_s = node_wait_s
        # When each spare has, or will have, its node. Soonest first.
        self._placed_at_s: list[float] = []
        self.last_wait: tuple[tuple[float, float], ...] = ()

    @property
    def replicas(self) -> int:
        return len(self._placed_at_s)

    def ready(self, now_s: float) -> int:
        if count := bisect.bisect_right(self._placed_at_s, now_s):
            self.last_wait = ((self._placed_at_s[count - 1], self._node_wait_s),)
        return count

    def scale_to(self, replicas: int, now_s: float) -> None:
        more = [now_s + self._node_wait_s] * (replicas - self.replicas)
        self._placed_at_s = (self._placed_at_s + more)[:replicas]

    def take(self, now_s: float) -> float:
        """A new pod's wait for a node. It takes the spare that is ready soonest, and that spare orders a new node."""
        self._placed_at_s.append(now_s + self._node_wait_s)
        return max(0.0, self._placed_at_s.pop(0) - now_s)
