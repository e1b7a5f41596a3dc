import pytest

from e2e.testbed.llm import names
from tests.prometheus.scrapes import needs_recorded, recorded, scrape, simulated
from warmline.api.reasons import Reason
from warmline.api.spec import Server
from warmline.servers import tensorrt_llm
from warmline.servers.reading.server import Scrape
from warmline.servers.reading.triton_counters import FAILURE, REQUEST_US, SUCCESS

ENSEMBLE, ENGINE = (Server(type="tensorrt-llm", model=model) for model in ("ensemble", "tensorrt_llm"))
REQUESTS, FIRST_MS = "nv_trt_llm_request_metrics", "nv_inference_first_response_histogram_ms"


def served(requests=20, latency_s=2.0, first_s=None, lengths=None):
    values = {
        ("nv_inference_request_success", ""): requests,
        ("nv_inference_request_duration_us", ""): requests * latency_s * 1e6,
    }
    means = dict(zip(("nv_llm_input_token_len", "nv_llm_output_token_len"), lengths or (), strict=False))
    for name, mean in (means | ({FIRST_MS: first_s * 1e3} if first_s else {})).items():
        values |= {(f"{name}_count", ""): requests, (f"{name}_sum", ""): requests * mean}
    return values


def gauges(active=4, scheduled=4, most=64, **more):
    return {(REQUESTS, kind): n for kind, n in ({"active": active, "scheduled": scheduled, "max": most} | more).items()}


def load_of(engine, server=ENGINE, before=None, **others):
    after = {"tensorrt_llm": engine, **others}
    earlier = {model: dict.fromkeys(values, 0.0) for model, values in after.items()}
    earlier["tensorrt_llm"] |= before or {}
    return tensorrt_llm.SERVER.load_between(server, Scrape(0, earlier), Scrape(10, after))


@needs_recorded
def test_a_real_scrape_lacks_the_backends_gauges_and_with_them_is_idle():
    lines = recorded("triton_trtllm.prom")
    signal_problem = tensorrt_llm.SERVER.find_fault(ENGINE, [scrape(tensorrt_llm.SERVER, 0, lines)])
    assert (signal_problem.reason, signal_problem.message.split(";")[0]) == (
        Reason.NO_METRICS,
        f"{REQUESTS} is missing",
    )

    whole = scrape(tensorrt_llm.SERVER, 0, lines).models["tensorrt_llm"] | gauges(0, 0)
    load = load_of(whole)
    assert tensorrt_llm.SERVER.find_fault(ENGINE, [Scrape(0, {"tensorrt_llm": whole})]) is None
    assert (load.is_plausible, load.requests, load.pending, load.tokens.running) == (True, 0, 0, 0)


@pytest.mark.parametrize("recent", [True, False])
def test_the_simulated_engine_is_read_through_its_ensemble(recent):
    early, late = simulated([20, 80], seed=None)
    scrapes = [
        scrape(tensorrt_llm.SERVER, s, names.tensorrt_llm(m, "ensemble", recent=recent))
        for s, m in ((20, early), (80, late))
    ]
    load = tensorrt_llm.SERVER.load_between(ENSEMBLE, *scrapes)
    tokens = load.tokens
    assert tensorrt_llm.SERVER.find_fault(ENSEMBLE, scrapes) is None
    assert (load.requests, load.items) == pytest.approx((240, 84_000 if recent else 240), rel=0.01)
    assert (tokens.running, tokens.kv_cache_share) == pytest.approx((late.running, late.kv_cache_share), abs=1e-4)
    assert load.mean_latency_s == pytest.approx(late.end_to_end.total_s / late.end_to_end.requests, rel=0.02)
    if recent:
        assert tokens.mean_token_gap_s == pytest.approx(late.token_gap.total_s / late.token_gap.requests, rel=0.02)
        assert tokens.first_token.bounds_s == pytest.approx(late.first_token.bounds_s)
    else:
        assert {tokens.prompt_tokens, tokens.first_token, tokens.per_output_token, tokens.mean_token_gap_s} == {None}


def test_work_is_the_engines_and_latency_the_called_models():
    load = load_of(served(30, 2.0) | gauges(), ENSEMBLE, ensemble=served(20, 2.5), postprocessing=served(9000, 0.01))
    assert (load.requests, load.mean_latency_s, load.end_to_end[:2]) == (30, 2.5, (20, 50))


@pytest.mark.parametrize(
    ("series", "pending"),
    [
        (gauges(9, 4, waiting=5), 5),
        (gauges(9, 4), 5),
        # The step's requests have all ended.
        (gauges(0, 4, waiting=-4), 0),
        (gauges(9, 4) | {("nv_inference_pending_request_count", ""): 7}, 12),
    ],
)
def test_requests_wait_in_the_engine_and_before_it(series, pending):
    load = load_of(served() | series)
    assert (load.pending, load.pending_growth) == (pending, pending)


def test_the_queue_behind_a_full_engine_is_inferred_from_the_latency():
    assert load_of(served(20, 50.0) | gauges(8, 8, most=8)).pending == 100 - 8
    assert load_of(served(20, 50.0) | gauges(7, 7, most=8)).pending == 0


@pytest.mark.parametrize("blocks", [{"used": 30, "max": 120, "tokens_per": 64}, {"fraction": 0.25, "free": 90}])
def test_the_cache_is_read_by_its_type_label(blocks):
    series = {("nv_trt_llm_kv_cache_block_metrics", kind): n for kind, n in blocks.items()}
    paused = {("nv_trt_llm_inflight_batcher_metrics", k): n for k, n in (("paused_requests", 2), ("micro_batch_id", 7))}
    tokens = load_of(served() | gauges() | series | paused).tokens
    assert (tokens.kv_cache_share, tokens.preemptions) == (0.25, 2)


def test_new_requests_are_sized_like_earlier_ones_until_they_end():
    earlier = served(20, first_s=0.2, lengths=(300, 50)) | gauges()
    assert load_of(earlier | {(f"{FIRST_MS}_count", ""): 26}, before=earlier).items == 6 * 350
    assert load_of(served(0, first_s=0.2, lengths=(300, 50)) | gauges() | {(f"{FIRST_MS}_count", ""): 6}) is None


@pytest.mark.parametrize(("first_s", "active", "gap_s"), [(0.2, 4, 0.02), (2.0, 4, None), (0.2, 30, None)])
def test_the_token_gap_is_unknown_without_streaming_or_behind_a_queue(first_s, active, gap_s):
    tokens = load_of(served(first_s=first_s, lengths=(300, 91)) | gauges(active)).tokens
    assert tokens.mean_token_gap_s == pytest.approx(gap_s)
    assert tokens.per_output_token.requests == (20 if gap_s else 0)


def test_a_restart_gives_no_sample():
    assert load_of(served() | gauges(), before=served(21)) is None


def test_an_ensemble_beside_two_engines_must_name_one():
    models = {"ensemble": served(), "draft": served() | gauges(), "tensorrt_llm": served(30) | gauges()}
    signal_problem = tensorrt_llm.SERVER.find_fault(ENSEMBLE, [Scrape(0, models)])
    assert (signal_problem.reason, signal_problem.message.endswith("draft, tensorrt_llm")) == (
        Reason.UNKNOWN_MODEL,
        True,
    )
    assert tensorrt_llm.SERVER.find_fault(ENGINE, [Scrape(0, models)]) is None
    engine = models.pop("tensorrt_llm")
    assert (load_of(engine, ENSEMBLE, **models), load_of(engine, ENGINE, **models).requests) == (None, 30)


def test_a_wrong_model_and_missing_durations_are_named():
    scrapes = [Scrape(0, {"tensorrt_llm": gauges() | {("nv_inference_request_success", ""): 1}})]
    assert tensorrt_llm.SERVER.find_fault(ENSEMBLE, scrapes).reason is Reason.UNKNOWN_MODEL
    assert "counter_latencies" in tensorrt_llm.SERVER.find_fault(ENGINE, scrapes).message


def test_the_last_step_of_an_engine_that_is_now_idle_is_no_running_request():
    idle = {(SUCCESS, ""): 0, (REQUEST_US, ""): 0} | gauges(active=0, scheduled=1)
    assert load_of(idle).tokens.running == 0


@pytest.mark.parametrize(
    ("engine", "is_refused"),
    [
        (served(latency_s=0.002), True),
        (served(latency_s=0.1, lengths=(300, 500)), True),
        (served(latency_s=0.1, first_s=2.0), True),
        # Answers of one token.
        (served(latency_s=0.01, first_s=0.01, lengths=(300, 1)), False),
    ],
)
def test_an_engine_that_returns_from_execute_at_once_is_refused(engine, is_refused):
    signal_problem = tensorrt_llm.SERVER.find_fault(ENGINE, [Scrape(0, {"tensorrt_llm": engine | gauges()})])
    assert (signal_problem is not None and "tensorrtllm instead of python" in signal_problem.message) == is_refused
    assert (load_of(engine | gauges()) is None) == is_refused


def test_an_ensemble_around_the_engine_counts_a_failure_once():
    engine = served() | gauges() | {(FAILURE, "BACKEND"): 4, (FAILURE, ""): 6}
    load = load_of(engine, ENSEMBLE, ensemble=served() | {(FAILURE, ""): 20})
    assert (load.failures, load.errors) == (10, 4)
