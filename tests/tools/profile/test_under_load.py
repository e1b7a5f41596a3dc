"""What is worked out from a load, on records whose truth is known. Real servers are in the integration tier."""

from collections import Counter

import numpy as np
import pytest

from tests.tools.profile.live_flags import live_flags
from warmline.tools.profile.format import Batching, Point
from warmline.tools.profile.live import loaded
from warmline.tools.profile.live.ramp import Ramp, Window
from warmline.tools.profile.live.tokens import _Streams
from warmline.tools.serving.load import Request
from warmline.tools.serving.statistics import Counters


def batch_s(size):
    return 0.04 + 0.01 * max(0, size - 4)


def readings_of(sizes, *, gap_s=0.0, gap_share=0.0, spread=0.0):
    """An instance runs batches of each size for 50 s. Its counters are read four times a second."""
    random, now_s, batches, batch_ns, readings = np.random.default_rng(0), 0.0, Counter(), Counter(), []
    while now_s < 50 * len(sizes):
        size = sizes[int(now_s // 50)]
        took_s = batch_s(size) * random.normal(1, spread)
        now_s += took_s * (1 + gap_share) + gap_s
        while len(readings) / 4 < now_s:
            readings.append((len(readings) / 4, Counters(0, 0, Counter(), batches.copy(), batch_ns.copy())))
        batches[size] += 1
        batch_ns[size] += round(took_s * 1e9)
    return readings, [Window(0, 50 * number + 1, 50 * number + 49, False) for number in range(len(sizes))]


@pytest.mark.parametrize(("gap_s", "gap_share"), [(0.02, 0.0), (0.0, 0.15), (0.005, 0.1)])
def test_a_fixed_gap_is_told_from_one_that_grows_with_the_batch(gap_s, gap_share):
    readings, windows = readings_of([6, 16], gap_s=gap_s, gap_share=gap_share)
    found = loaded.gaps_in(readings, windows, Batching(max_batch_size=16))
    assert found == pytest.approx((gap_s, gap_share), abs=0.003)
    sustained_rps = loaded.throughput_in(readings, windows[-1]).items_per_s
    assert sustained_rps == pytest.approx(16 / (0.16 * (1 + gap_share) + gap_s), rel=0.002)


def test_the_table_has_the_times_and_the_spread_under_load_and_stretches_the_sizes_beyond():
    idle = [Point(batch_size=size, latency_s=0.8 * batch_s(size)) for size in (1, 2, 8, 16)]
    table = {each.batch_size: each for each in loaded.table_under_load(readings_of([2, 8], spread=0.2)[0], idle)}
    times_s = [table[size].latency_s for size in (1, 2, 8, 16)]
    assert times_s == pytest.approx([0.032, 0.04, 0.08, 0.16], rel=0.03)
    assert table[2].spread_s / table[2].latency_s == pytest.approx(0.2, rel=0.15)


def test_decoding_is_told_from_the_prefill_of_other_prompts():
    """An engine's step takes 10 ms, 1 ms for each request that decodes, and 0.1 ms for each prompt token."""
    random = np.random.default_rng(0)
    due_s = np.concatenate(
        [20 * number + np.sort(random.uniform(0, 20, 20 * rate)) for number, rate in enumerate((4, 15))]
    )
    requests = [Request(at_s, prompt_tokens=200, output_tokens=20) for at_s in due_s]
    now_s = 0.0
    while left := [each for each in requests if len(each.pieces_s) < 20]:
        now_s = max(now_s, left[0].due_s)
        running = [each for each in left if each.due_s <= now_s]
        now_s += 0.01 + sum(0.001 if each.pieces_s else 0.02 for each in running)
        for each in running:
            each.pieces_s.append(now_s)
    streams = _Streams(requests)
    steps = streams.decode_steps(prompt_token_s=0.0001, alone_s=0.011)
    assert steps[-1].size > 8
    assert [each.latency_s for each in steps] == pytest.approx([0.01 + 0.001 * each.size for each in steps], rel=0.01)
    assert streams.throughput_in(Window(15, 22, 40, False))[0] == pytest.approx(15, rel=0.05)


def ramp_on(capacity_rps, *, client_rps=1e9, **options):
    """On a clock that jumps, for a server that is expected to serve 100 req/s."""
    said = []
    ramp = Ramp(None, live_flags(say=said.append, **options), max_in_flight=100, usual_backlog=4)

    def send(arrivals_s, *_):
        assert said
        free_s = 0.0
        for due_s in arrivals_s:
            free_s = max(free_s, due_s) + 1 / capacity_rps
            ramp.run.requests.append(Request(due_s, due_s, free_s))

    ramp.run.send, ramp.run.now_s = send, lambda: ramp.run.requests[-1].due_s
    ramp.run.client_kept_up = lambda from_s, to_s: (
        len(ramp.run.due_between(from_s, to_s)) < client_rps * (to_s - from_s)
    )
    ramp.send("stand-in", 100, 70)
    return ramp, said[0]


@pytest.mark.parametrize("capacity_rps", [40, 100, 250])
def test_the_rate_rises_until_the_server_falls_behind_whatever_was_expected(capacity_rps):
    ramp, said = ramp_on(capacity_rps)
    assert "for 1m10s: single requests, from 25 req/s until it falls behind, and at most 600 req/s" in said
    assert ramp.is_limit
    assert capacity_rps < ramp.windows[-1].offered_rps <= 1.7 * capacity_rps
    assert ramp.run.requests[-1].due_s < 70
    assert not ramp.notes()


def test_a_limit_on_the_rate_is_kept_and_is_not_taken_for_the_server_s():
    ramp, _ = ramp_on(100, max_rate=30)
    *lower, last = ramp.windows
    assert max(each.offered_rps for each in lower) < last.offered_rps == 30
    assert last.to_s - last.from_s > 30
    assert not ramp.is_limit
    assert "may sustain more" in ramp.notes()[0]


def test_a_slow_client_stops_the_rise_and_is_not_taken_for_the_server_s_limit():
    ramp, _ = ramp_on(100, client_rps=60)
    assert (ramp.windows[-1].offered_rps, ramp.is_limit) == (70, False)
    assert "This client could not keep up" in ramp.notes()[0]
