from dataclasses import fields, replace

import pytest

from tests.core.builders import pod
from tests.prometheus.test_triton import counters
from warmline.api.reasons import Reason
from warmline.api.spec import Server
from warmline.prometheus.client import PrometheusError, Series
from warmline.prometheus.collector import Collector
from warmline.prometheus.promql import LONGEST_QUERY_BYTES
from warmline.prometheus.scrapes import MARK, MARKS, SCRAPE_TIME
from warmline.prometheus.settings import SignalSettings
from warmline.servers.reading.scrapes import ScrapePairs
from warmline.servers.types import SERVER_TYPES

SERVER = Server(type="triton", model="detector")
# Prometheus's clock is far from the operator's.
SKEW_S = 1e6


class Rig:
    """A collector with canned answers, for the timing of scrapes. Queries meet a real Prometheus in e2e/."""

    def __init__(self):
        self.collector = Collector(SignalSettings(prometheus_url="http://127.0.0.1:1"), self, lambda: self.now_s)
        self.is_failing, self.pairs, self.queries = False, ScrapePairs(), []

    def query(self, promql, _):
        self.queries.append(promql)
        if self.is_failing:
            raise PrometheusError("it failed")
        where, at_s = {"namespace": "ml", "pod": "pod-0", "model": "detector"}, self.now_s + SKEW_S
        names = [name for name, _ in counters() if "cache" not in name]
        series = [Series(where | {MARK: MARKS["triton", name]}, self.count, at_s) for name in names]
        return [Series(where | {MARK: MARKS["triton", SCRAPE_TIME]}, self.scraped_s + SKEW_S, at_s), *series]

    def see(self, now_s, scraped_s, count, created_s=-1000):
        self.now_s, self.scraped_s, self.count = now_s, scraped_s, count
        signals = self.collector.collect({"triton": {"ml"}})
        pods, signal_problem, _ = signals.observe(self.pairs, "ml", SERVER, [pod(0, created_s=created_s, start_s=1)])
        return pods[0].load, signal_problem and signal_problem.reason


def test_the_first_scrape_is_learning_and_the_second_is_a_sample_on_the_operators_clock():
    rig = Rig()
    assert rig.see(100, 95, 1000) == (None, Reason.LEARNING)
    load, signal_problem = rig.see(160, 155, 1600)
    assert (load.start_s, load.end_s, load.requests, signal_problem) == (95, 155, 600, None)


def test_a_scrape_slower_than_the_tick_gives_the_same_sample_again():
    rig = Rig()
    rig.see(100, 95, 1000)
    assert rig.see(160, 155, 1600) == rig.see(175, 155, 1600)


def test_a_pod_does_not_inherit_the_series_of_an_earlier_pod_of_its_name():
    rig = Rig()
    rig.see(100, 95, 1000)
    assert rig.see(115, 110, 1500, created_s=112)[0] is None
    assert rig.see(130, 125, 2000, created_s=112)[0] is None
    assert rig.see(145, 140, 2100, created_s=112)[0].requests == 100


def test_no_sample_spans_a_long_outage():
    rig = Rig()
    rig.see(100, 95, 1000)
    assert rig.see(1000, 995, 9000)[0] is None


def test_a_failed_query_is_a_doubt_and_the_next_sample_spans_it():
    rig = Rig()
    rig.see(100, 95, 1000)
    rig.is_failing = True
    assert rig.see(115, 110, 1100) == (None, Reason.PROMETHEUS_UNAVAILABLE)
    rig.is_failing = False
    assert rig.see(130, 125, 1200)[0].requests == 200


def test_series_that_are_all_nan_are_no_metrics_and_not_a_wrong_model():
    rig = Rig()
    rig.see(100, 95, 1000)
    assert rig.see(115, 110, float("nan")) == (None, Reason.NO_METRICS)


def test_a_counter_reset_costs_one_sample_and_is_never_read_as_load():
    rig = Rig()
    rig.see(100, 95, 1000)
    assert rig.see(115, 110, 30)[0] is None
    assert rig.see(130, 125, 130)[0].requests == 100


def test_a_pod_keeps_every_field_that_the_signals_do_not_fill_in():
    rig, plain = Rig(), pod(0)
    rig.see(100, 95, 1000)
    filled = ("load", "engine_activity", "gpus")
    kept = {each.name: (each.name,) for each in fields(plain) if each.name not in ("name", "start", *filled)}
    (seen,), *_ = rig.collector.collect({"triton": {"ml"}}).observe(rig.pairs, "ml", SERVER, [replace(plain, **kept)])
    assert seen == replace(plain, **kept)


@pytest.mark.parametrize(
    ("namespaces", "prefixes"),
    [
        ({"ml"}, ()),
        ({"ml", *(f"a-rather-long-name-of-a-team-{number * 7919:x}" for number in range(2000))}, ()),
        ({"n" * 63}, [f"{number * 7919:x}-a-rather-long-name-of-a-model" for number in range(2000)]),
    ],
)
def test_queries_are_few_and_short_and_name_each_metric_exactly_however_much_they_cover(namespaces, prefixes):
    rig = Rig()
    rig.see(100, 95, 1000)
    settings = SignalSettings(prometheus_url="http://127.0.0.1:1", prometheus_matchers={"cluster": "c" * 40})
    rig.queries.clear()
    Collector(settings, rig).collect(dict.fromkeys(SERVER_TYPES, namespaces), prefixes)
    assert len(rig.queries) <= len(SERVER_TYPES) + 1
    assert max(len(query.encode()) for query in rig.queries) <= LONGEST_QUERY_BYTES
    assert all(query.count("{") == query.count('{__name__="') for query in rig.queries)
