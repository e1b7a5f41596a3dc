"""The LLM servers' queries, against a real Prometheus: the recorded scrapes, synthetic series, and real vLLM."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice

import pytest
import requests

from e2e.integration.exporter import Exporter, triton_lines
from e2e.integration.llm_series import placed, tensorrt_llm_lines, vllm_lines
from e2e.integration.triton.commands import json_of
from e2e.testbed.llm import names
from e2e.testbed.llm.server import LanguageModel, local_vllm
from e2e.testbed.prometheus import Prometheus as PrometheusServer
from e2e.testbed.wait import wait_for
from tests.core.builders import pod
from tests.prometheus.scrapes import RECORDED, RECORDED_MODEL, needs_recorded, recorded
from warmline.api.reasons import Reason
from warmline.api.spec import Server
from warmline.prometheus import scrapes
from warmline.prometheus.client import Prometheus
from warmline.prometheus.collector import Collector
from warmline.prometheus.scope import Scope
from warmline.prometheus.settings import SignalSettings
from warmline.servers.reading.scrapes import ScrapePairs
from warmline.sim.llm.engine import Engine
from warmline.sim.llm.model import EngineModel, Timings

ODD_TEXT = 'a"} or up{x=~".*\\ \N{SNOWMAN}\n'


def lines(age_s):
    for release in ("new", "old", "both"):
        yield from placed(release, vllm_lines(age_s, release))
    for engine in ("0", "1"):
        yield from placed("engines", vllm_lines(age_s, engine=engine))
    yield from placed("reborn", vllm_lines(age_s))
    yield from placed("odd", vllm_lines(age_s, model=ODD_TEXT))
    yield from placed("trt", tensorrt_llm_lines(age_s))
    yield from placed("plain-triton", triton_lines({"model": "chat"}, 10, age_s))


def lingering_lines(_):
    """A deleted pod, with far higher counters than the one that took its name."""
    yield from placed("reborn", vllm_lines(86_400))


def recorded_lines():
    if RECORDED.exists():
        yield from placed("recorded-vllm", recorded("vllm_idle.prom"))
        yield from placed("recorded-trt", recorded("triton_trtllm.prom"))


class SimulatedTensorRtLlm:
    """The simulator's engine under TensorRT-LLM's names. Its requests end between two scrapes."""

    def __init__(self):
        self._engine = Engine(EngineModel(Timings.linear(0.02, 0.00025, 0.0005), kv_cache_tokens=100_000))
        self.complete(0)

    def complete(self, count):
        for _ in range(count):
            self._engine.submit(120, 5)
        self._engine.advance(self._engine.now_s + 60)
        self.lines = placed("served-tensorrt-llm", names.tensorrt_llm(self._engine.metrics(), "chat"))


@pytest.fixture(scope="module")
def tensorrt_llm():
    return SimulatedTensorRtLlm()


@pytest.fixture(scope="module")
def vllm(tmp_path_factory):
    """It starts while the other tests run. Its device is a stand-in that sleeps."""
    with local_vllm(LanguageModel(), tmp_path_factory.mktemp("vllm") / "vllm.log") as server:
        yield server


@pytest.fixture(scope="module")
def url(tmp_path_factory, vllm, tensorrt_llm):
    directory, real = tmp_path_factory.mktemp("llm"), list(recorded_lines())
    with ExitStack() as stack:
        exporter = stack.enter_context(Exporter(lines))
        lingering = stack.enter_context(Exporter(lingering_lines, frozen=True))
        jobs = [exporter.job("first"), exporter.job("second"), lingering.job("lingering")]
        jobs.append(stack.enter_context(Exporter(lambda _: real)).job("recorded"))
        jobs.append(stack.enter_context(Exporter(lambda _: tensorrt_llm.lines)).job("simulated"))
        target = {"targets": [f"127.0.0.1:{vllm.port}"], "labels": {"namespace": "served-vllm", "pod": "pod-0"}}
        jobs.append({"job_name": "vllm", "static_configs": [target]})
        server = stack.enter_context(PrometheusServer(directory / "prometheus", jobs))
        client = Prometheus(SignalSettings(prometheus_url=server.url))
        wait_for(lambda: len(client.query('up{job!="vllm"} == 1')) == len(jobs) - 1, "the first scrapes", timeout_s=120)
        yield server.url


def watcher(url, namespace, kind="vllm", model="chat"):
    """Each call reads Prometheus, and gives the pod's load or the doubt that stands in the way."""
    settings = SignalSettings(prometheus_url=url)
    collector, pairs = Collector(settings, Prometheus(settings)), ScrapePairs()

    def attempt():
        signals = collector.collect({kind: {namespace}})
        (seen,), signal_problem, _ = signals.observe(pairs, namespace, Server(type=kind, model=model), [pod(0)])
        return seen.load or (signal_problem and signal_problem.reason is not Reason.LEARNING and signal_problem)

    return attempt


def observe(url, *namespace_kind_model):
    return wait_for(watcher(url, *namespace_kind_model), "a sample")


def per_s(load, *counts):
    return pytest.approx([count / load.duration_s for count in counts], rel=0.01)


@pytest.mark.parametrize(
    ("namespace", "engines"), [("new", 1), ("old", 1), ("both", 1), ("reborn", 1), ("engines", 2), ("odd", 1)]
)
def test_vllm_counts_once_whatever_its_names_copies_and_predecessors(url, namespace, engines):
    load = observe(url, namespace, "vllm", ODD_TEXT if namespace == "odd" else "chat")
    tokens, first = load.tokens, load.tokens.first_token
    counts = (load.requests, load.failures, tokens.prompt_tokens, tokens.output_tokens, *first.within)
    assert per_s(load, *counts) == [engines * each for each in (9, 1, 3000, 510, 6, 9)]
    assert (tokens.engines, tokens.running, load.pending) == (engines, 7 * engines, 2 * engines)
    assert (tokens.kv_cache_share, tokens.mean_token_gap_s) == pytest.approx((0.4, 0.03))
    assert first.bounds_s == (0.25, 1)


def test_tensorrt_llm_is_read_behind_its_ensemble(url):
    load = observe(url, "trt", "tensorrt-llm", "ensemble")
    tokens = load.tokens
    assert per_s(load, load.requests, load.failures, load.items, *tokens.first_token.within) == [10, 2, 3510, 6]
    assert per_s(load, load.errors) == [1]
    assert (load.pending, tokens.running, tokens.kv_cache_share, tokens.preemptions) == (1, 7, 0.4, 1)
    assert (load.mean_latency_s, tokens.mean_token_gap_s, *tokens.first_token.bounds_s) == pytest.approx(
        (1.8, 0.03, 0.5)
    )
    assert load.latency_quantiles == ((0.99, 4),)


def answer(url, type_name, namespace):
    scope = Scope(frozenset([namespace]), "namespace", "pod", {})
    return Prometheus(SignalSettings(prometheus_url=url)).query(scrapes.query(scope, type_name))


def test_a_policy_for_another_backends_pod_is_told_the_type(url):
    assert "set server.type to triton" in observe(url, "plain-triton", "tensorrt-llm").message


@needs_recorded
def test_the_recorded_vllm_is_idle_and_a_quarter_of_its_series_are_read(url):
    load = observe(url, "recorded-vllm", "vllm", RECORDED_MODEL)
    tokens = load.tokens
    assert (load.items, load.pending, tokens.running, tokens.kv_cache_share, tokens.engines) == (0, 0, 0, 0, 1)
    assert [len(h.bounds_s) for h in (tokens.first_token, tokens.per_output_token, load.end_to_end)] == [22, 19, 21]
    # One more gives the time of the scrape.
    assert len(answer(url, "vllm", "recorded-vllm")) <= 100 + 1
    assert RECORDED_MODEL in observe(url, "recorded-vllm").message


@needs_recorded
def test_the_recorded_tensorrt_llm_is_told_what_it_lacks(url):
    assert (
        "nv_trt_llm_request_metrics is missing" in observe(url, "recorded-trt", "tensorrt-llm", "tensorrt_llm").message
    )


def loads_of_eight_requests(url, kind, complete):
    """`complete` sends so many requests of 120 + 5 tokens at once."""
    look, loads = watcher(url, f"served-{kind}", kind), set()

    def all_have_ended():
        if load := look():
            loads.add(load)
        return sum(each.end_to_end.requests for each in loads) >= 8

    # Requests are sized by those that have ended.
    complete(1)
    ended = f'{{__name__=~"nv_inference_request_success|vllm:request_success_total",namespace="served-{kind}"}} > 0'
    wait_for(lambda: Prometheus(SignalSettings(prometheus_url=url)).query(ended), "the first request to be scraped")
    wait_for(look, "a first sample")
    complete(8)
    wait_for(all_have_ended, "the requests to be counted")
    return loads


def test_the_tokens_of_a_simulated_tensorrt_llm_come_back_as_its_load(url, tensorrt_llm):
    loads = loads_of_eight_requests(url, "tensorrt-llm", tensorrt_llm.complete)
    assert (sum(each.requests for each in loads), sum(each.items for each in loads)) == (8, 8 * 125)


def test_the_tokens_sent_to_real_vllm_come_back_as_its_load(url, vllm):
    # Each prompt repeats a token of its own, so that the prefix cache has none of it.
    unused_tokens = iter(range(1000, 2000))

    def complete_one(token):
        body = {"prompt": [token] * 120, "max_tokens": 5}
        usage = requests.post(f"{vllm.url}/v1/completions", json=body, timeout=30).json()["usage"]
        return usage["prompt_tokens"], usage["completion_tokens"]

    def complete(count):
        with ThreadPoolExecutor(count) as pool:
            assert list(pool.map(complete_one, islice(unused_tokens, count))) == [(120, 5)] * count

    vllm.wait_until_ready()
    loads = loads_of_eight_requests(url, "vllm", complete)
    assert (sum(each.requests for each in loads), sum(each.items for each in loads)) == (8, 8 * 125)
    assert sum(each.tokens.first_token.requests for each in loads) == 8


def test_a_profile_of_real_vllm_has_its_step_times_and_its_plan_is_verified(vllm, tmp_path):
    vllm.wait_until_ready()
    model, sizes = LanguageModel(), ["--prompt-tokens=200", "--output-tokens=8"]
    [layout] = json_of("profile", vllm.url, *sizes, "--max-duration=20s", f"--save-profile={tmp_path / 'p'}")["layouts"]
    first, *_, last = layout["prefill"]
    prompt_token_s = (last["latency_s"] - first["latency_s"]) / (last["size"] - first["size"])
    assert prompt_token_s == pytest.approx(model.prefill_token_s, rel=0.25)
    assert layout["decode"][0]["latency_s"] == pytest.approx(model.step_s + model.decode_token_s, rel=0.25)
    # Prefill alone allows 10 req/s.
    assert 6 < layout["sustained"]["requests_per_s"] < 11
    flags = ["--ttft=5s", "--rate=4", f"--verify={vllm.url}/v1", "--verify-duration=2s"]
    assert json_of("plan", f"--profile={tmp_path / 'p'}", *sizes, *flags)["verified"]["holds"]
