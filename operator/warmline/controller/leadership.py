"""Leader election. Only the Lease's holder writes, and it stops by its own clock before the Lease expires."""

import logging
import math
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from warmline.kube.lease import Lease, LeaseClient
from warmline.kube.transport import KubeError

_log = logging.getLogger(__name__)
LEASE_S = 15
# A leader stops writing this long after it sent its last renewal. The remaining time covers writes in flight.
HELD_S = 10.0
_RENEW_EVERY_S = 2.0
_LOOK_EVERY_S = 1.0


def _monotonic_s() -> float:
    # Unlike time.monotonic, this one goes on while the machine is suspended.
    return time.clock_gettime(time.CLOCK_BOOTTIME) if hasattr(time, "CLOCK_BOOTTIME") else time.monotonic()


def _exit_at_once() -> NoReturn:
    # No orderly shutdown: other threads may hold decisions that are no longer ours to carry out.
    os._exit(1)


class Leadership:
    def __init__(
        self,
        leases: LeaseClient | None,
        monotonic: Callable[[], float] = _monotonic_s,
        leave: Callable[[], NoReturn] = _exit_at_once,
    ) -> None:
        """With no Lease, this process always leads."""
        self._leases = leases
        self._monotonic = monotonic
        self._leave = leave
        # The random part keeps a restarted container, which has the same host name, from inheriting the Lease.
        self._identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        self._lease: Lease | None = None
        self._free_at_s = -math.inf
        self._held_until_s = math.inf if leases is None else None
        self._last_fault: str | None = None
        self._stopping = threading.Event()
        # A lasting error on the Lease, such as a missing permission.
        self.refusal: str | None = None

    @property
    def is_leader(self) -> bool:
        return self._held_until_s is not None

    def check(self) -> None:
        """Returns only if a write may be sent now."""
        if self._held_until_s is None or self._stopping.is_set():
            raise KubeError(None, "this operator pod is not the leader, so it does not write")
        if self._monotonic() >= self._held_until_s:
            self._give_up(f"the Lease has not been renewed for {HELD_S:g}s")

    def run(self, on_winning: Callable[[], object]) -> None:
        """Blocks until `stop`, and then releases the Lease."""
        while self._leases and not self._stopping.is_set():
            was_leader = self.is_leader
            try:
                self.step()
            except Exception:
                # A standby whose thread had ended would look healthy, and never lead.
                _log.exception("the election failed")
            if self.is_leader and not was_leader:
                on_winning()
            self._stopping.wait(_RENEW_EVERY_S if self.is_leader and not self._last_fault else _LOOK_EVERY_S)
        if self._leases and self.is_leader:
            try:
                self._leases.write(self._lease, "", LEASE_S)
            except KubeError as error:
                _log.warning("cannot release the Lease, so the standby pod takes over only when it expires: %s", error)

    def stop(self) -> None:
        self._stopping.set()

    def step(self) -> None:
        """One attempt to renew the Lease, or to take it."""
        assert self._leases is not None
        try:
            if self.is_leader:
                self.check()
            # A renewal that got no answer may have been stored all the same.
            if not self.is_leader or self._last_fault:
                self._note(self._leases.read())
            if self.is_leader or self._monotonic() >= self._free_at_s:
                self._claim(self._leases)
        except KubeError as error:
            if str(error) != self._last_fault and error.status != 409 and not self._stopping.is_set():
                _log.warning("cannot reach the Lease: %s", error)
            self._last_fault = str(error)
            self.refusal = str(error) if error.status in (401, 403, 404) else None
        else:
            self._last_fault = self.refusal = None

    def _note(self, lease: Lease | None) -> None:
        is_anothers = lease is not None and lease.holder not in ("", self._identity)
        if self.is_leader and is_anothers:
            self._give_up("another operator pod holds the Lease")
        # A deleted Lease is not free at once, since its holder may write until its own time runs out.
        if lease is not None and lease != self._lease:
            self._free_at_s = self._monotonic() + lease.duration_s if is_anothers else -math.inf
        elif lease is None and self._lease is not None:
            self._free_at_s = self._monotonic() + LEASE_S
        self._lease = lease

    def _claim(self, leases: LeaseClient) -> None:
        sent_s = self._monotonic()
        self._lease = leases.write(self._lease, self._identity, LEASE_S)
        if not self.is_leader:
            _log.info("this operator pod is now the leader, as %s", self._identity)
        self._held_until_s = sent_s + HELD_S

    def _give_up(self, cause: str) -> NoReturn:
        _log.error("%s, so this operator pod exits without writing again. Kubernetes restarts it as a standby", cause)
        self._leave()
