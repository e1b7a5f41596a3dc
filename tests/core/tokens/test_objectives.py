import math

import pytest

from tests.core.builders import pod, policy
from tests.core.tokens.story import FIRST_TOKEN_BOUNDS_S, Model, histogram
from warmline.core.attainment import record_attainment
from warmline.core.capacity.learner import Learner
from warmline.core.pods.fleet import Sample
from warmline.core.queues.watch import Queues
from warmline.core.token_load import Histogram


def record(loads, logs=(), now_s=0.0, **slo):
    samples = [Sample(pod(0), load, True, True, None) for load in loads]
    spec = policy(server={"type": "vllm", "model": "m"}, slo=slo)
    return record_attainment(logs, samples, Learner(), Queues(), spec.slo, now_s)


def missed(log):
    return log.attainment and 1 - log.attainment.share


def missed_range(log):
    return 1 - log.attainment.most_share, 1 - log.attainment.least_share


def timed(**fields):
    """A thousand first tokens whose times are exponential, with a mean of half a second."""
    return Model().load(1, 0, first_token=histogram(1000, 0, 0.5, FIRST_TOKEN_BOUNDS_S), **fields)


def test_a_target_on_a_bound_is_counted_exactly():
    [log] = record([timed()], timeToFirstToken="1s")
    assert missed(log) == pytest.approx(math.exp(-2))
    assert not log.attainment.is_estimate


def test_a_target_inside_a_bucket_is_an_estimate_between_what_is_sure():
    [log] = record([timed()], timeToFirstToken="2s")
    assert log.attainment.is_estimate
    assert missed_range(log) == pytest.approx((math.exp(-5), math.exp(-2)))
    # A straight line through the bucket, as Prometheus draws it, would give 5%.
    assert missed(log) == pytest.approx(math.exp(-4))


def test_small_samples_add_up_to_what_one_large_sample_gives():
    def sample(above_1s, above_2500ms):
        return Model().load(1, 0, first_token=Histogram(10, 5, (1, 2.5), (10 - above_1s, 10 - above_2500ms)))

    logs = ()
    for tick in range(100):
        logs = record([sample(1, tick % 10 == 0)], logs, 15.0 * tick, timeToFirstToken="1750ms")
    assert missed(logs[0]) == pytest.approx(math.sqrt(0.1 * 0.01), rel=0.05)


def test_beyond_the_last_bound_all_count_as_misses():
    [log] = record([Model().load(1, 0, first_token=Histogram(100, 5, (1,), (98,)))], timeToFirstToken="1m")
    assert (missed(log), *missed_range(log)) == pytest.approx((0.02, 0, 0.02))


def test_each_objective_has_its_own_misses_and_a_failure_misses_them_all():
    first, later = record([timed()], timeToFirstToken="1s", timePerOutputToken="500ms")
    assert missed(first) > 0.1 and missed(later) < 1e-6
    first, later = record([timed(failures=15)], timeToFirstToken="20s", timePerOutputToken="500ms")
    assert (missed(first), missed(later)) == pytest.approx((15 / 1015, 0.5))


def test_misses_leave_the_window_and_do_not_outlive_their_target():
    slo = {"timeToFirstToken": "1s", "window": "1h"}
    logs = record([timed()], **slo)
    assert missed(record([], logs, 1800, **slo)[0]) > 0.1
    assert missed(record([], logs, 3700, **slo)[0]) is None
    assert missed(record([], logs, 15, timeToFirstToken="5s")[0]) is None


def test_an_objective_that_the_server_does_not_time_is_not_passed_off_as_met():
    [log] = record([Model().load(1, 0, first_token=None)], timeToFirstToken="1s")
    assert (log.is_measured, missed(log)) == (False, None)


def test_a_mean_alone_gives_an_estimate_with_a_range():
    [log] = record([Model().load(1, 0, first_token=Histogram(100, 50))], timeToFirstToken="1s")
    assert (
        log.attainment.is_estimate
        and missed_range(log)[0] < missed(log) < missed_range(log)[1]
        and 0.03 < missed(log) < 0.15
    )
