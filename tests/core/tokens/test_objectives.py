import math

import pytest
from warmline.core.tokens.attainment import record_objectives

from tests.core.builders import policy
from tests.core.tokens.story import FIRST_TOKEN_BOUNDS_S, Model, histogram
from warmline.core.token_load import Histogram


def record(loads, logs=(), now_s=0.0, **slo):
    return record_objectives(logs, loads, policy(server={"type": "vllm", "model": "m"}, slo=slo).slo, now_s)


def timed(**fields):
    """A thousand first tokens whose times are exponential, with a mean of half a second."""
    return Model().load(1, 0, first_token=histogram(1000, 0, 0.5, FIRST_TOKEN_BOUNDS_S), **fields)


def test_a_target_on_a_bound_is_counted_exactly():
    [log] = record([timed()], timeToFirstToken="1s")
    assert log.miss_share == pytest.approx(math.exp(-2))
    assert not log.is_estimate


def test_a_target_inside_a_bucket_is_an_estimate_between_what_is_sure():
    [log] = record([timed()], timeToFirstToken="2s")
    assert log.is_estimate
    assert log.miss_share_range == pytest.approx((math.exp(-5), math.exp(-2)))
    # A straight line through the bucket, as Prometheus draws it, would give 5%.
    assert log.miss_share == pytest.approx(math.exp(-4))


def test_small_samples_add_up_to_what_one_large_sample_gives():
    def sample(above_1s, above_2500ms):
        return Model().load(1, 0, first_token=Histogram(10, 5, (1, 2.5), (10 - above_1s, 10 - above_2500ms)))

    logs = ()
    for tick in range(100):
        logs = record([sample(1, tick % 10 == 0)], logs, 15.0 * tick, timeToFirstToken="1750ms")
    assert logs[0].miss_share == pytest.approx(math.sqrt(0.1 * 0.01))


def test_beyond_the_last_bound_all_count_as_misses():
    [log] = record([Model().load(1, 0, first_token=Histogram(100, 5, (1,), (98,)))], timeToFirstToken="1m")
    assert (log.miss_share, *log.miss_share_range) == pytest.approx((0.02, 0, 0.02))


def test_each_objective_has_its_own_misses_and_a_failure_misses_them_all():
    first, later = record([timed()], timeToFirstToken="1s", timePerOutputToken="500ms")
    assert first.miss_share > 0.1 and later.miss_share < 1e-6
    first, later = record([timed(failures=15)], timeToFirstToken="20s", timePerOutputToken="500ms")
    assert (first.miss_share, later.miss_share) == pytest.approx((15 / 1015, 0.5))


def test_misses_leave_the_window_and_do_not_outlive_their_target():
    slo = {"timeToFirstToken": "1s", "window": "1h"}
    logs = record([timed()], **slo)
    assert record([], logs, 1800, **slo)[0].miss_share > 0.1
    assert record([], logs, 3700, **slo)[0].miss_share is None
    assert record([], logs, 15, timeToFirstToken="5s")[0].miss_share is None


def test_an_objective_that_the_server_does_not_time_is_not_passed_off_as_met():
    [log] = record([Model().load(1, 0, first_token=None)], timeToFirstToken="1s")
    assert (log.is_measured, log.miss_share) == (False, None)


def test_a_mean_alone_gives_an_estimate_with_nothing_sure():
    [log] = record([Model().load(1, 0, first_token=Histogram(100, 50))], timeToFirstToken="1s")
    assert log.is_estimate and log.miss_share_range is None and 0.03 < log.miss_share < 0.15
