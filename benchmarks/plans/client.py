"""The client that judges the plans. It shares no code with Warmline's own load generator.

Seeded Poisson load on loopback, each request to a server picked at random, and timed from when it was due.
"""

import asyncio
import gc
import math
import random
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import aiohttp
import numpy as np

_MOST_REQUESTS = 200_000
_TIMEOUT_S = 30

Body = Callable[[random.Random], dict[str, Any]]


class Times(NamedTuple):
    """Of one request, in the order of Warmline's Objectives. One that failed took for ever."""

    first_token_s: float = math.inf
    per_output_token_s: float = math.inf
    latency_s: float = math.inf


class Measured(NamedTuple):
    times: Sequence[Times]

    def attainment(self, slo: Sequence[float]) -> float:
        """Of the objective that is missed most. One that the SLO does not name is infinite."""
        return float(np.mean(np.array(self.times) <= slo, axis=0).min())


def measure(urls: Sequence[str], body: Body, requests_per_s: float, duration_s: float) -> Measured:
    """A warm-up of a tenth of `duration_s` comes first."""
    # A collection in the client would pass for the server's latency.
    gc.freeze()
    return asyncio.run(_measure(urls, body, requests_per_s, duration_s / 10, duration_s))


async def _measure(urls: Sequence[str], body: Body, rate_rps: float, warm_up_s: float, duration_s: float) -> Measured:
    draws, end_s = random.Random(1), warm_up_s + duration_s
    # Given their count, Poisson arrivals are uniform. A fixed count gives even a short run the exact rate.
    arrivals_s = sorted(draws.uniform(0, end_s) for _ in range(min(round(rate_rps * end_s), _MOST_REQUESTS)))
    connector, timeout = aiohttp.TCPConnector(limit=0, keepalive_timeout=2), aiohttp.ClientTimeout(total=_TIMEOUT_S)
    async with aiohttp.ClientSession(connector=connector, timeout=timeout) as session:
        start_s, sent = time.monotonic(), []
        for at_s in arrivals_s:
            if (early_s := start_s + at_s - time.monotonic()) > 0:
                await asyncio.sleep(early_s)
            sent.append(asyncio.create_task(_send(session, draws.choice(urls), body(draws), start_s + at_s)))
        times = await asyncio.gather(*sent)
    return Measured([each for at_s, each in zip(arrivals_s, times, strict=True) if at_s >= warm_up_s])


async def _send(session: aiohttp.ClientSession, url: str, body: dict[str, Any], due_s: float) -> Times:
    try:
        async with session.post(url, json=body) as response:
            tokens_s = [time.monotonic() async for line in response.content if b'"text"' in line]
    except (aiohttp.ClientError, TimeoutError):
        return Times()
    if not response.ok:
        return Times()
    if not tokens_s:
        return Times(latency_s=time.monotonic() - due_s)
    return Times(tokens_s[0] - due_s, (tokens_s[-1] - tokens_s[0]) / (body["max_tokens"] - 1), tokens_s[-1] - due_s)
