"""What Warmline reads from a real Triton whose models call each other, answer late or cache."""

import urllib.request
from dataclasses import replace
from queue import SimpleQueue

import numpy as np
import pytest
import tritonclient.grpc as grpc
from prometheus_client.parser import text_string_to_metric_families

from e2e.integration.triton import calling_models
from e2e.testbed.local_triton import LocalTriton
from e2e.testbed.wait import wait_for
from warmline.api.spec import Server
from warmline.servers.reading.scrapes import scrape_of
from warmline.servers.reading.triton_counters import SUCCESS, SUMMARY_US
from warmline.servers.triton import SERVER

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture(scope="module")
def server(tmp_path_factory, can_run_triton):
    repository = tmp_path_factory.mktemp("calling")
    calling_models.add_all(repository)
    flags = ["--cache-config=local,size=1048576", "--metrics-config=summary_latencies=true"]
    with LocalTriton(repository, flags) as triton:
        yield triton


@pytest.fixture
def send(server):
    """Returns at once, with a function that waits for the answers."""
    answers = SimpleQueue()

    def send(model, count, value=1):
        tensor = grpc.InferInput("IN", [1], "FP32").set_data_from_numpy(np.full(1, value, np.float32))
        for _ in range(count):
            client.async_stream_infer(model, [tensor])
        return lambda: [answers.get(timeout=30) for _ in range(count)]

    with grpc.InferenceServerClient(server.grpc_url.removeprefix("grpc://")) as client:
        client.start_stream(lambda result, error: answers.put(error))
        yield send


def scrape(triton, at_s=10, kind=SERVER):
    with DIRECT.open(f"http://{triton.metrics_address}/metrics", timeout=5) as page:
        # Without its types, the parser leaves the names as Prometheus stores them.
        text = "\n".join(line for line in page.read().decode().splitlines() if not line.startswith("#"))
    return scrape_of(
        kind, at_s, [each[:3] for family in text_string_to_metric_families(text) for each in family.samples]
    )


def once_served(triton, model, count):
    def served():
        seen = scrape(triton)
        return seen.models[model][SUCCESS, "1"] >= count and seen

    return wait_for(served, f"{count} requests of {model}")


def read(model, before, after, *steps):
    return SERVER.load_between(Server(type="triton", model=model, steps=steps), before, after)


def test_models_that_call_others_are_counted_once_with_all_of_their_queues(server, send):
    # Steps are found once a pod has served a few dozen requests.
    for model, count in (("caller", 20), ("pipeline", 50)):
        send(model, count)()
        before = replace(once_served(server, model, count), at_s=0)
    waits = [send("caller", 100), send("pipeline", 130)]
    during = once_served(server, "caller", 40)
    for steps in ((), ("child",)):
        load = read("caller", before, during, *steps)
        assert load.pending > 0
        assert load.requests + load.pending == pytest.approx(100, abs=3)
    load = read("pipeline", before, during)
    assert load.pending > 0
    assert load.requests + load.pending == pytest.approx(130, abs=4)

    for wait in waits:
        wait()
    once_served(server, "caller", 120)
    after = once_served(server, "pipeline", 180)
    alone = {
        model: sum(value - before.models[model][key] for key, value in values.items() if "_compute_" in key[0]) / 10e6
        for model, values in after.models.items()
    }
    assert read("caller", before, after).other_busy_share == pytest.approx(alone["first"] + alone["second"], rel=0.03)
    assert read("pipeline", before, after) == read("pipeline", before, after, "first", "second")

    send("pipeline", 3, value=-1)()
    for steps in ((), ("first", "second")):

        def failed(steps=steps):
            load = read("pipeline", before, scrape(server), *steps)
            return (load.failures, load.errors) == (3, 3)

        wait_for(failed, "three failures, each counted once")


def test_a_model_that_answers_late_is_refused_and_a_cached_one_is_not_told_to_turn_summaries_on(server, send):
    send("late", 150)()
    send("cached", 2)()
    once_served(server, "cached", 2)
    for name in ("triton", "tensorrt-llm"):
        late = Server(type=name, model="late")
        scrapes = [scrape(server, at_s, late.kind) for at_s in (0, 10)]
        assert "returns from execute before it has answered" in late.kind.find_fault(late, scrapes).message
        assert late.kind.load_between(late, *scrapes) is None

    seen = scrape(server)
    assert any(metric == SUMMARY_US for metric, _ in seen.models["late"])
    [note] = SERVER.notes(Server(type="triton", model="cached"), [seen])
    assert "response cache on has no latency summary, so set spec.gateway" in note
