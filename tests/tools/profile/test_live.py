"""The sweep, against a stand-in for the server whose times are exact. Real Triton is in the integration tier."""

from collections import Counter
from itertools import islice

import pytest
from tritonclient.grpc import service_pb2

from tests.tools.profile.live_flags import live_flags
from tests.tools.serving.served import served
from warmline.tools.profile.live import sweep as live_sweep
from warmline.tools.profile.live.batches import measure_batches
from warmline.tools.serving.client import Reply
from warmline.tools.serving.endpoint import Access, Endpoint, ServingError
from warmline.tools.serving.server import Server, Target

MODEL = served("""
    max_batch_size: 12 dynamic_batching { preferred_batch_size: 6 }
    input { name: "X" data_type: TYPE_FP32 dims: 1 }
""")


class StandIn:
    """A batch takes 2 ms an item and 10 ms, times `factor(how many came before)`, after 50 ms in the queue."""

    def __init__(self, monkeypatch, factor=lambda _: 1, joined_by=lambda _: 0):
        self.factor, self.joined_by, self.now_s = factor, joined_by, 0.0
        self.counted = service_pb2.ModelStatistics(name="m")
        monkeypatch.setattr(live_sweep.time, "monotonic", lambda: self.now_s)

    def infer(self, _model, _version, inputs):
        others = self.joined_by(self.counted.execution_count)
        size = len(inputs["X"]) + others
        batch_ns = round((2 * size + 10) * 1e6 * self.factor(self.counted.execution_count))
        self.counted.execution_count += 1
        totals = self.counted.inference_stats
        batch = next((each for each in self.counted.batch_stats if each.batch_size == size), None)
        batch = batch or self.counted.batch_stats.add(batch_size=size)
        for duration, count, each_ns in (
            (totals.success, 1 + others, batch_ns + 50_000_000),
            (totals.queue, 1 + others, 50_000_000),
            (totals.compute_infer, 1 + others, batch_ns),
            (batch.compute_infer, 1, batch_ns),
        ):
            duration.count += count
            duration.ns += count * each_ns
        self.now_s += (client_s := batch_ns / 1e9 + 0.05 + 0.3)
        return Reply({}, client_s)

    def statistics(self, *_):
        return [self.counted]


@pytest.fixture(autouse=True)
def _one_server(monkeypatch):
    monkeypatch.setattr("warmline.tools.profile.live.batches.leads_to_several", lambda *_: False)


def measure(server, **options):
    target = Target(Server("stand-in", Endpoint("http", "stand-in.invalid:80"), Access()))
    return measure_batches(server, MODEL, target, live_flags(**{"idle": True} | options))


def notes_with(profile, words):
    return [note for note in profile.notes if words in note]


def test_neither_the_queue_nor_the_network_is_taken_for_the_model(monkeypatch):
    profile = measure(StandIn(monkeypatch))
    assert [point.batch_size for point in profile.table] == [1, 2, 4, 6, 8, 12]
    assert (profile.alpha_s, profile.beta_s, profile.service_spread) == pytest.approx((0.002, 0.01, 0))
    stages = profile.breakdowns[-1].stages
    assert (stages.queue_s, stages.compute_s, stages.rest_s) == pytest.approx((0.05, 0.034, 0.3))
    assert not notes_with(profile, "Other") + notes_with(profile, "later rounds")


def test_with_too_little_time_no_load_is_sent_and_the_profile_stays_an_idle_one(monkeypatch):
    profile = measure(StandIn(monkeypatch), idle=False, max_duration_s=8)
    assert (profile.under_load, profile.sustained) == (False, None)
    assert notes_with(profile, "No load was sent, because there was too little time")


def test_slow_first_batches_are_left_out(monkeypatch):
    profile = measure(StandIn(monkeypatch, factor=lambda before: max(1, 20 - before)))
    assert (profile.alpha_s, profile.beta_s) == pytest.approx((0.002, 0.01))


def test_drift_bends_no_size_and_is_reported(monkeypatch):
    profile = measure(StandIn(monkeypatch, factor=lambda before: 1 + before / 100))
    assert profile.beta_s / profile.alpha_s == pytest.approx(5, rel=1e-4)
    assert notes_with(profile, "slower than the earlier")


def test_every_size_has_the_same_mean_place_in_the_order():
    places = Counter()
    for place, size in enumerate(size for order in islice(live_sweep.rounds_of([1, 2, 4, 8]), 6) for size in order):
        places[size] += place
    assert len(set(places.values())) == 1


@pytest.mark.parametrize("every", [1, 3])
def test_a_batch_that_others_join_is_not_taken_for_the_size_sent(monkeypatch, every):
    profile = measure(StandIn(monkeypatch, joined_by=lambda before: 3 * (before % every == 0)))
    assert (profile.alpha_s, profile.beta_s) == pytest.approx((0.002, 0.01))
    assert notes_with(profile, f"Other clients sent this model {360 // every} requests")


def test_the_sweep_ends_on_time_with_whole_rounds(monkeypatch):
    server = StandIn(monkeypatch)
    profile = measure(server, max_duration_s=20)
    assert server.now_s < 20.4
    assert notes_with(profile, "Time ran out after 7 of 20 rounds")
    with pytest.raises(ServingError, match="not one round"):
        measure(server, max_duration_s=1)
