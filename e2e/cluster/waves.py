"""Runs tests side by side in threads. Each waits minutes on a cluster, and in turn they would take an hour.

Tests of one wave run together, and waves run in order. Pytest still reports each test by itself: its turn only
collects the outcome. Such a test takes `scene` and its parameters; other fixtures must be `autouse` for the wave.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from enum import IntEnum

import pytest


class Wave(IntEnum):
    IDLE_MACHINE = 1
    # Few enough to leave CPU to spare on two cores, since these tests judge the client's latency against a tight SLO.
    CLIENT_LATENCY = 2
    MAIN = 3
    # With those in MAIN, the pods would starve two cores, and their timings be all noise.
    STAND_INS = 4
    PROMETHEUS_OUTAGE = 5
    UPGRADE = 6
    NO_OPERATOR_POD = 7
    # It begins with no trace of Warmline, not even its CRDs.
    QUICK_START = 8


def wave_of(item: pytest.Item) -> Wave:
    marker = item.get_closest_marker("wave")
    return marker.args[0] if marker else Wave.MAIN


def start_in_thread(work: Callable[[], None]) -> Future[None]:
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:  # Pytest's own outcomes are not Exceptions.
            outcome.set_exception(error)

    # A daemon, so that Ctrl-C does not wait for the test's end.
    threading.Thread(target=run, daemon=True).start()
    return outcome
