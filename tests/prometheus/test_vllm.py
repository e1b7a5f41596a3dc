import pytest

from e2e.testbed.llm import names
from tests.prometheus.scrapes import RECORDED_MODEL, needs_recorded, recorded, scrape, simulated
from warmline.api.reasons import Reason
from warmline.api.spec import Server
from warmline.core.token_load import Histogram
from warmline.servers import vllm
from warmline.servers.reading.server import Scrape

CHAT = Server(type="vllm", model="chat")
TTFT = "time_to_first_token_seconds"
BUSY = {
    "num_requests_running": 3,
    "num_requests_waiting": 0,
    "prompt_tokens_total": 1000,
    "generation_tokens_total": 210,
    f"{TTFT}_count": 10,
    f"{TTFT}_sum": 2,
}


def at(at_s, values):
    """A name may be followed by a space and its part."""
    keyed = {tuple(f"vllm:{name}".partition(" ")[::2]): value for name, value in values.items() if value is not None}
    return Scrape(at_s, {"chat": keyed})


def load_of(more=None, before=None):
    after = BUSY | (more or {})
    zeros = {name: 0 for name, value in after.items() if value is not None}
    return vllm.SERVER.load_between(CHAT, at(0, zeros | (before or {})), at(10, after))


@needs_recorded
def test_a_real_idle_scrape_is_no_load_and_no_fault():
    server, lines = Server(type="vllm", model=RECORDED_MODEL), recorded("vllm_idle.prom")
    before, after = scrape(vllm.SERVER, 0, lines), scrape(vllm.SERVER, 15, lines)
    load = vllm.SERVER.load_between(server, before, after)
    tokens = load.tokens
    assert vllm.SERVER.find_fault(server, [after]) is None
    assert (load.is_plausible, load.requests, load.items, load.failures, load.pending) == (True, 0, 0, 0, 0)
    assert (tokens.running, tokens.kv_cache_share, tokens.engines, tokens.mean_token_gap_s) == (0, 0, 1, None)
    ends_s = [(h.bounds_s[0], h.bounds_s[-1]) for h in (tokens.first_token, tokens.per_output_token, load.end_to_end)]
    assert ends_s == [(0.001, 2560), (0.01, 80), (0.3, 7680)]


@needs_recorded
def test_each_series_of_the_stand_in_is_in_the_real_scrape():
    def series(lines):
        return {(name, frozenset(labels.items())) for name, labels, _ in lines}

    assert series(names.vllm(*simulated([0]), RECORDED_MODEL)) <= series(recorded("vllm_idle.prom"))


@pytest.mark.parametrize("release", ["vllm", "vllm-old", "vllm-both"])
def test_old_names_new_names_and_both_give_the_same_load(release):
    early, late = simulated([20, 80], seed=None)
    before, after = (
        scrape(vllm.SERVER, at_s, names.NAMES[release](m, "chat")) for at_s, m in ((20, early), (80, late))
    )
    load = vllm.SERVER.load_between(CHAT, before, after)
    tokens = load.tokens
    assert (load.requests, tokens.prompt_tokens, tokens.output_tokens) == pytest.approx((240, 72_000, 12_000), rel=0.01)
    assert load.items == tokens.prompt_tokens + tokens.output_tokens
    assert (tokens.running, tokens.kv_cache_share) == (late.running, late.kv_cache_share)
    assert tokens.mean_token_gap_s == pytest.approx(late.token_gap.total_s / late.token_gap.requests, rel=0.02)
    each = tokens.per_output_token
    assert each.total_s / each.requests == pytest.approx(tokens.mean_token_gap_s, rel=0.02)
    # The old histogram is of single gaps, so its buckets say nothing of requests.
    assert bool(each.bounds_s) == (release != "vllm-old")


@pytest.mark.parametrize(
    ("series", "computed"),
    [
        ({}, 1000),
        ({"prompt_tokens_cached_total": 600, "prefix_cache_hits_total": 1, "prefix_cache_queries_total": 2}, 400),
        # Looked up three times each while they waited.
        ({"prefix_cache_hits_total": 1800, "prefix_cache_queries_total": 3000}, 400),
        # In blocks.
        ({"gpu_prefix_cache_hits_total": 30, "gpu_prefix_cache_queries_total": 50}, 400),
        ({f"{old}prefix_cache_{n}_total": v for old in ("", "gpu_") for n, v in (("hits", 3), ("queries", 5))}, 400),
        ({"prefix_cache_hits_total": 0, "prefix_cache_queries_total": 0}, 1000),
        ({"prompt_tokens_cached_total": 1001}, 0),
    ],
)
def test_cached_prompt_tokens_are_not_work(series, computed):
    load = load_of(series)
    assert (load.tokens.prompt_tokens, load.items) == pytest.approx((computed, computed + 210))


def test_errors_and_rejections_fail_and_an_abort_does_not():
    ends = {"request_success_total stop": 5, "request_success_total error": 2, "request_success_total abort": 3}
    load = load_of(ends | {"admission_rejections_total": 7})
    assert (load.requests, load.failures, load.errors, load.arrivals_per_s) == (8, 9, 2, 1.5)


def test_engines_add_their_requests_and_the_fullest_cache_counts():
    second = {"num_requests_running 1": 5, "num_requests_waiting 1": 4, "kv_cache_usage_perc 1": 0.9}
    load = load_of(second | {"num_requests_waiting": 2, "kv_cache_usage_perc": 0.3}, {"num_requests_waiting 1": 9})
    assert (load.pending, load.pending_growth) == (6, -3)
    assert (load.tokens.engines, load.tokens.running, load.tokens.kv_cache_share) == (2, 8, 0.9)


def test_swapped_requests_wait():
    assert load_of({"num_requests_waiting": 2, "num_requests_swapped": 3}).pending == 5


def test_a_speculative_step_is_shared_among_its_tokens():
    load = load_of({"inter_token_latency_seconds_sum": 4, "inter_token_latency_seconds_count": 50})
    assert load.tokens.mean_token_gap_s == 4 / 200


def test_a_histogram_is_of_the_interval_however_its_bounds_are_spelled():
    before = {f"{TTFT}_bucket 0.5": 1, f"{TTFT}_bucket 1": 2, f"{TTFT}_bucket 1.0": None, f"{TTFT}_count": 2}
    after = {f"{TTFT}_bucket {le}": n for le, n in {"10": 11, "1": 2, "1.0": 8, "0.5": 5, "+Inf": 10, "x": 1}.items()}
    assert load_of(after, before).tokens.first_token == Histogram(8, 2, (0.5, 1, 10), (4, 6, 8))


def test_without_buckets_a_histogram_has_its_mean():
    assert load_of().tokens.first_token == Histogram(10, 2)


def test_the_stages_of_a_request_that_was_never_scheduled_are_left_out():
    times = {"e2e_request_latency": 30, "request_queue_time": -86_400, "request_prefill_time": 86_400}
    series = {f"{name}_seconds_{end}": v for name, s in times.items() for end, v in (("sum", s), ("count", 10))}
    load = load_of(series)
    assert (load.mean_latency_s, load.mean_queue_s, load.tokens.mean_prefill_s) == (3, 0, None)


@pytest.mark.parametrize("counter", ["prompt_tokens_total", "generation_tokens_total", f"{TTFT}_count"])
def test_a_restart_gives_no_sample(counter):
    assert load_of(before={counter: 5000}) is None


def test_an_old_release_that_has_served_nothing_has_no_histograms_yet():
    idle = dict.fromkeys(BUSY, 0) | {f"{TTFT}_count": None, f"{TTFT}_sum": None}
    assert vllm.SERVER.find_fault(CHAT, [at(0, idle)]) is None
    assert vllm.SERVER.load_between(CHAT, at(0, idle), at(10, idle)).items == 0
    assert vllm.SERVER.load_between(CHAT, at(0, idle), at(10, BUSY)) is None


@pytest.mark.parametrize("name", list(BUSY)[1:])
def test_a_series_without_which_a_pod_would_look_idle_is_named(name):
    signal_problem = vllm.SERVER.find_fault(CHAT, [at(0, BUSY), at(0, BUSY | {name: None})])
    assert (signal_problem.reason, signal_problem.message.split(";")[0]) == (
        Reason.NO_METRICS,
        f"vllm:{name} is missing",
    )
    assert load_of({name: None}) is None


def test_a_wrong_model_name_is_told_the_right_one():
    server = Server(type="vllm", model="llama")
    signal_problem = vllm.SERVER.find_fault(server, [at(0, BUSY)])
    assert (signal_problem.reason, signal_problem.message.endswith("They report: chat")) == (Reason.UNKNOWN_MODEL, True)
    assert vllm.SERVER.load_between(server, at(0, BUSY), at(10, BUSY)) is None
