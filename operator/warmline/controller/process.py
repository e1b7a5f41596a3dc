"""Tunes garbage collection and malloc for a process with many long-lived objects and many threads."""

import ctypes
import gc
import platform

_M_ARENA_MAX = -8
_TICKS_A_COLLECTION, _TICKS_A_FULL_COLLECTION = 4, 40


def tune_memory() -> None:
    # With the default thresholds, parsing each Prometheus response would trigger a useless full collection. This
    # threshold lets a hundred policies be read and freed without one.
    gc.set_threshold(200_000, 10, 10)
    # glibc would keep the peak of each thread in a heap of its own. Under the GIL, one heap is no slower.
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def collect_garbage(ticks: int) -> None:
    """Between ticks. With few policies, garbage would take hours to reach the raised threshold."""
    # Not on every tick: a collection scans the policies' new states, which the next tick frees anyway.
    if ticks % _TICKS_A_COLLECTION == 0:
        gc.collect(1 if ticks % _TICKS_A_FULL_COLLECTION else 2)
