"""Waiting for a condition, in place of waiting for the clock."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class WaitTimeout(AssertionError):
    pass


def wait_for(
    condition: Callable[[], T | None],
    what: str,
    *,
    timeout_s: float = 30,
    interval_s: float = 0.2,
    retry_on: tuple[type[Exception], ...] = (),
    describe: Callable[[], object] | None = None,
) -> T:
    """Returns the first true value of `condition`.

    `what` completes "waiting for ...". The exceptions in `retry_on` mean "not yet"; any other ends the wait.
    `describe` is called on a timeout, to add the state of things to the message.
    """
    deadline = time.monotonic() + timeout_s
    while True:
        try:
            if value := condition():
                return value
            last = repr(value)
        except retry_on as error:
            last = f"{type(error).__name__}: {error}"
        if time.monotonic() >= deadline:
            detail = f"\n{describe()}" if describe else ""
            raise WaitTimeout(f"Gave up after {timeout_s:g} s of waiting for {what}. Last result: {last}{detail}")
        time.sleep(interval_s)
