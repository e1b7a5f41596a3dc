from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from warmline.api.reasons import Reason
from warmline.api.spec import Server
from warmline.servers import triton
from warmline.servers.reading.scrapes import scrape_of
from warmline.servers.reading.server import Scrape
from warmline.servers.reading.triton_counters import FAILURE, QUEUE_US, REQUEST_US

RECORDED = Path(__file__).parents[3] / "shared/samples/metrics/triton_2.51_cpu.prom"
DETECTOR = Server(type="triton", model="detector")


def counters(requests=0, *, items=None, batches=0, queue_s=0.0, compute_s=0.0, pending=0, hits=0, version="1"):
    """Totals for this many requests with these mean times."""
    values = {
        "nv_inference_request_success": requests + hits,
        "nv_cache_num_hits_per_model": hits,
        "nv_inference_count": requests if items is None else items,
        "nv_inference_exec_count": batches,
        "nv_inference_request_duration_us": requests * (queue_s + compute_s) * 1e6,
        "nv_inference_queue_duration_us": requests * queue_s * 1e6,
        "nv_inference_compute_infer_duration_us": requests * compute_s * 1e6,
        "nv_inference_pending_request_count": pending,
    }
    return {(name, version): value for name, value in values.items() if value is not None}


def load_of(models, server=DETECTOR):
    before = {model: dict.fromkeys(values, 0.0) for model, values in models.items()}
    return triton.SERVER.load_between(server, Scrape(0, before), Scrape(10, models))


@pytest.mark.skipif(not RECORDED.exists(), reason="the shared samples are not beside this checkout")
def test_a_real_scrape_gives_its_means():
    values = {}
    for family in text_string_to_metric_families(RECORDED.read_text()):
        for sample in family.samples:
            name = sample.name.removesuffix("_total")
            model, key = triton.SERVER.file_under(name, sample.labels)
            values.setdefault(model, {})[key] = sample.value
    load = load_of(values)
    assert (load.requests, load.items, load.batches, load.pending) == (5280, 5280, 693, 0)
    assert (load.mean_latency_s, load.mean_queue_s, load.mean_compute_s) == pytest.approx(
        (0.289, 0.198, 0.0908), rel=0.002
    )


def test_durations_are_divided_by_requests_and_not_by_items_or_cache_hits():
    load = load_of({"detector": counters(100, items=400, batches=25, compute_s=0.2, hits=900)})
    assert (load.requests, load.items, load.mean_compute_s) == (100, 400, pytest.approx(0.2))


def test_versions_add_up_and_other_models_add_their_time():
    load = load_of(
        {
            "detector": counters(100, batches=20, pending=2) | counters(50, batches=10, pending=3, version="2"),
            "other": counters(9000, batches=30, compute_s=0.1),
        }
    )
    assert (load.requests, load.batches, load.pending, load.other_busy_share) == (150, 30, 5, pytest.approx(0.3))


def test_an_ensemble_takes_demand_from_its_entry_and_queueing_from_its_steps():
    models = {
        "detector": counters(100, batches=100, compute_s=0.9),
        "decode": counters(100, batches=100, compute_s=0.01, pending=1),
        "infer": counters(300, batches=20, queue_s=0.5, compute_s=0.3, pending=30),
    }
    load = load_of(models, Server(type="triton", model="detector", steps=("decode", "infer")))
    assert (load.requests, load.batches, load.pending, load.pending_growth, load.other_busy_share) == (
        100,
        20,
        11,
        11,
        0,
    )
    assert (load.mean_latency_s, load.mean_queue_s, load.mean_compute_s) == pytest.approx((0.9, 0.5, 0.3))


def failed(**by_reason):
    labelled = (({"version": "1", "reason": reason}, count) for reason, count in by_reason.items())
    return scrape_of(triton.SERVER, 0, [(FAILURE, labels, count) for labels, count in labelled]).models[""]


def test_only_the_models_own_errors_are_left_out_of_demand():
    load = load_of({"detector": counters(400) | failed(BACKEND=1000, REJECTED=10, CANCELED=20, OTHER=40)})
    assert (load.failures, load.errors, load.arrivals_per_s, load.is_plausible) == (1070, 1000, 47, True)


@pytest.mark.parametrize(
    ("step", "counted", "errors"),
    [({"BACKEND": 10}, 20, 10), ({"BACKEND": 10}, 10, 10), ({"REJECTED": 10}, 20, 0), ({"REJECTED": 0}, 20, 0)],
)
@pytest.mark.parametrize("steps", [(), ("infer",)])
def test_an_ensembles_failures_count_once_and_are_errors_only_if_a_step_failed_them(step, counted, errors, steps):
    models = {
        "detector": counters(100, batches=100, compute_s=0.1) | failed(OTHER=counted),
        "infer": counters(100, batches=100, queue_s=0.01, compute_s=0.1) | failed(**step),
    }
    load = load_of(models, Server(type="triton", model="detector", steps=steps))
    assert (load.failures, load.errors) == (10, errors)


def test_a_counter_reset_gives_no_sample():
    before, after = ({"detector": counters(requests)} for requests in (500, 20))
    assert triton.SERVER.load_between(DETECTOR, Scrape(0, before), Scrape(10, after)) is None


def test_a_version_that_replaces_another_is_not_read_as_idle():
    before, after = ({"detector": counters(500, version=version)} for version in "12")
    assert triton.SERVER.load_between(DETECTOR, Scrape(0, before), Scrape(10, after)) is None


def test_a_missing_gauge_is_unknown():
    assert load_of({"detector": counters(10, pending=None)}).pending is None


def test_summaries_come_out_in_seconds_and_in_order():
    summary = {("nv_inference_request_summary_us", q): us for q, us in (("0.99", 1.9e5), ("0.5", 1e5), ("0.95", 2e5))}
    assert load_of({"detector": counters(10) | summary}).latency_quantiles == ((0.5, 0.1), (0.95, 0.2), (0.99, 0.2))


def test_an_unknown_model_lists_those_that_are_there():
    signal_problem = triton.SERVER.find_fault(DETECTOR, [Scrape(0, {"detectr": counters(), "resnet": counters()})])
    assert signal_problem.reason is Reason.UNKNOWN_MODEL
    assert signal_problem.message.endswith("They report: detectr, resnet")


@pytest.mark.parametrize("dropped", ["_us", "inference_count", "exec_count", "compute_infer_duration_us"])
def test_a_server_without_a_needed_counter_is_a_doubt_and_not_an_idle_one(dropped):
    values = {key: value for key, value in counters(100).items() if not key[0].endswith(dropped)}
    assert "counter_latencies" in triton.SERVER.find_fault(DETECTOR, [Scrape(0, {"detector": values})]).message
    assert load_of({"detector": values}) is None


def test_the_ensemble_that_calls_a_model_is_not_its_neighbour():
    models = {
        "detector": counters(100, batches=20, compute_s=0.3),
        "pipeline": counters(100, batches=100, compute_s=0.5),
    }
    assert load_of(models).other_busy_share == 0


def test_a_pause_of_one_thread_does_not_make_an_ensemble_a_neighbour():
    def pipeline(requests, at_steps_s):
        paused = counters(requests, batches=requests, compute_s=0.04)
        return paused | {
            (QUEUE_US, "1"): 4000,
            (REQUEST_US, "1"): 4000 + requests * (0.04 + at_steps_s) * 1e6,
        }

    assert load_of({"detector": real(100, 0.03), "pipeline": pipeline(130, 2.0)}).other_busy_share == 0
    before = Scrape(0, {"detector": real(100, 0.03), "pipeline": counters(990, batches=990, compute_s=0.04)})
    after = Scrape(10, {"detector": real(200, 0.03), "pipeline": pipeline(1000, 0.0)})
    assert triton.SERVER.load_between(DETECTOR, before, after).other_busy_share == 0
    assert load_of({"detector": real(100, 0.03), "idle": real(130, 0.04, queue_s=30e-6)}).other_busy_share > 0.5


def real(requests, compute_s, **more):
    return counters(requests, compute_s=compute_s, **({"batches": requests, "queue_s": 0.001} | more))


@pytest.mark.parametrize(
    ("other", "share"),
    [
        (real(201, 0.01), 0),
        (real(600, 0.005), 0),
        # Once for each batch.
        (real(100, 0.01), 0),
        # Too slow to be inside the caller's time; and no whole number of calls.
        (real(200, 0.045), 0.9),
        (real(250, 0.01), 0.25),
        (real(170, 0.01), 0.17),
        (real(9000, 0.001), 0.9),
        # The testbed's gap model, whose every execution fails.
        (counters(0, batches=100) | failed(BACKEND=100), 0),
    ],
)
def test_a_bls_models_child_is_no_neighbour_and_an_unrelated_model_is(other, share):
    load = load_of({"detector": real(200, 0.04, batches=100), "other": other})
    assert (load.other_busy_share, load.batches, load.failures) == (pytest.approx(share), 100, 0)


def test_a_neighbour_whose_count_has_just_drawn_level_is_no_child():
    before, after = ({"detector": real(own, 0.04), "other": real(its, 0.01)} for own, its in ((900, 700), (1000, 1000)))
    load = triton.SERVER.load_between(DETECTOR, Scrape(0, before), Scrape(10, after))
    assert load.other_busy_share == pytest.approx(0.3)


@pytest.mark.parametrize("steps", [(), ("child",)])
def test_a_bls_model_waits_in_its_own_queue_and_in_its_childs(steps):
    models = {"detector": real(200, 0.1, queue_s=2, pending=81), "child": real(400, 0.01, queue_s=0.03, pending=4)}
    load = load_of(models, Server(type="triton", model="detector", steps=steps))
    assert (load.pending, load.pending_growth, load.other_busy_share) == (83, 83, 0)
    assert (load.mean_queue_s, load.mean_compute_s) == pytest.approx((2.06, 0.04))


@pytest.mark.parametrize(
    ("infer", "neighbours"),
    [(real(200, 0.04, pending=50), 200), (real(200, 0.04, pending=50), 730), (real(500, 0.016, pending=125), 730)],
)
def test_an_ensembles_steps_are_found_beside_a_neighbour(infer, neighbours):
    models = {
        "detector": real(200, 0.05, queue_s=1e-6),
        "decode": real(251, 0.01),
        "infer": infer,
        "other": real(neighbours, 0.005),
    }
    load = load_of(models)
    assert load == load_of(models, Server(type="triton", model="detector", steps=("decode", "infer")))
    assert (load.pending, load.other_busy_share) == (50, pytest.approx(neighbours * 0.0005))


def test_a_step_that_has_other_callers_too_shows_its_queue():
    models = {"detector": real(200, 0.02, queue_s=1e-6), "infer": real(500, 0.02, queue_s=0.4, pending=50)}
    assert (load_of(models).pending, load_of(models).mean_queue_s) == pytest.approx((20, 0.4))


def test_history_reads_every_model_unless_the_steps_are_named():
    named = Server(type="triton", model="detector", steps=("infer",))
    assert [triton.SERVER.models_read(each) for each in (DETECTOR, named)] == [(), ("detector", "infer")]


@pytest.mark.parametrize(("gpus", "share"), [("abcd", 0.25), ("a", 0.0625), ([None], 0.25)])
def test_a_neighbours_time_is_a_share_of_the_pods_gpus(gpus, share):
    samples = [
        (metric, {"model": model, "version": "1"} | ({"gpu_uuid": gpu} if gpu else {}), value)
        for model, values, places in (("detector", real(70, 0.01), "abcd"), ("other", real(25, 0.1), gpus))
        for gpu in places
        for (metric, _), value in values.items()
    ]
    load = load_of(scrape_of(triton.SERVER, 0, samples).models)
    assert (load.other_busy_share, load.batches) == (pytest.approx(share), 280)


@pytest.mark.parametrize(("first_s", "failures", "is_refused"), [(2.0, 0, True), (0.1, 0, False), (2.0, 30, False)])
def test_a_model_whose_first_response_comes_long_after_its_counted_time_is_refused(first_s, failures, is_refused):
    first = {("nv_inference_first_response_histogram_ms_sum", ""): 100 * first_s * 1e3}
    models = {"detector": real(100, 0.1) | first | failed(REJECTED=failures)}
    assert (triton.SERVER.find_fault(DETECTOR, [Scrape(0, models)]) is not None) == is_refused
    assert (load_of(models) is None) == is_refused


def test_only_a_cached_model_is_sent_to_a_gateway_for_its_tail():
    uncached = {key: value for key, value in counters().items() if "cache" not in key[0]}
    notes = [triton.SERVER.notes(DETECTOR, [Scrape(0, {"detector": each})]) for each in (counters(), uncached)]
    assert ["spec.gateway" in note for [note] in notes] == [True, False]
    assert "response cache" in triton.SERVER.tail_advice
