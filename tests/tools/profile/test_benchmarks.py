"""Results of vllm bench serve, AIPerf, genai-perf and Model Analyzer. They are made up, after each program's source."""

import json
from pathlib import Path

import pytest

from warmline.tools.profile.engine import EngineProfile
from warmline.tools.profile.format import TokenProfile

SHARED = (Path(__file__).parents[3] / "../shared/files").resolve()
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the samples are not in ../shared/files")
LOADS = (1, 8, 32)
PROMPT, OUTPUT = 2000, 400


def means(clients, outside_ms=0):
    """Of an engine whose step takes 10 ms, 0.2 ms a decoding request and 0.05 ms a prompt token: rate, TTFT, TPOT."""
    step_ms, prefill_ms = 10 + 0.2 * clients, 0.05 * PROMPT
    per_token_ms = step_ms + prefill_ms * (clients - 1) / OUTPUT
    first_ms = step_ms + prefill_ms + outside_ms
    return 1000 * clients / (first_ms + (OUTPUT - 1) * per_token_ms), first_ms, per_token_ms


def vllm(clients, outside_ms=0, **more):
    figures = dict(zip(("request_throughput", "mean_ttft_ms", "mean_tpot_ms"), means(clients, outside_ms), strict=True))
    totals = {"completed": 10, "total_input_tokens": 10 * PROMPT, "total_output_tokens": 10 * OUTPUT}
    return json.dumps({"model_id": "org/m", "num_prompts": 10, "request_rate": "inf"} | totals | figures | more)


def genai_perf(clients):
    rate, first_ms, per_token_ms = means(clients)
    return (
        f"Metric,avg,min\r\nTime To First Token (ms),{first_ms:.2f},1\r\nTime To Second Token (ms),1.00,1\r\n"
        f'Inter Token Latency (ms),{per_token_ms:.2f},1\r\nInput Sequence Length,"{PROMPT:,.2f}",1\r\n'
        f"Output Sequence Length,{OUTPUT},1\r\n\r\nMetric,Value\r\nRequest Throughput (per sec),{rate:.2f}\r\n"
        "\r\nMetric,GPU,avg,min\r\nGPU Power Usage (W),gpu0,70.00,60.00\r\n"
    )


def aiperf_json(clients):
    rate, first_ms, per_token_ms = means(clients)
    return json.dumps(
        {
            "request_throughput": {"unit": "requests/sec", "avg": rate},
            "time_to_first_token": {"unit": "ms", "avg": first_ms},
            "inter_token_latency": {"unit": "us", "avg": 1000 * per_token_ms},
            "input_sequence_length": {"unit": "tokens", "avg": PROMPT},
            "output_sequence_length": {"unit": "tokens", "avg": OUTPUT},
        }
    )


def times_ms(found):
    """The fixed time of a step, and its time for a decoding request and for a prompt token."""
    timings = EngineProfile.of(TokenProfile.model_validate(found).layouts[0]).fitted()
    (step_s, with_one_s), (empty_s, with_token_s) = timings.decode.times_s, timings.prefill.times_s
    return 1000 * step_s, 1000 * (with_one_s - step_s), 1000 * (with_token_s - empty_s)


@pytest.mark.parametrize("write", [vllm, genai_perf, aiperf_json])
def test_runs_at_several_loads_give_the_engines_own_times(profile, write):
    found = profile.json(*(f"{n}.txt" for n in LOADS), **{f"{n}_txt": write(n) for n in LOADS})
    assert times_ms(found) == pytest.approx((10, 0.2, 0.05), rel=0.04)
    assert found["under_load"]
    assert found["layouts"][0]["sustained"]["requests_per_s"] == pytest.approx(means(32)[0], rel=0.01)


def test_results_may_be_appended_to_one_file_or_lie_in_a_folder(profile):
    for n in LOADS:
        (folder := Path(f"artifacts/m-concurrency{n}")).mkdir(parents=True)
        (folder / "profile_export_aiperf.csv").write_text(genai_perf(n))
        (folder / "inputs.json").write_text("{}")
    appended = profile.json("t.json", t_json="\n".join(map(vllm, LOADS)))
    assert times_ms(profile.json("artifacts")) == pytest.approx(times_ms(appended), rel=0.02)


def test_time_outside_the_engine_does_not_count_as_prefill(profile):
    found = profile.json("t.json", t_json="\n".join(vllm(n, outside_ms=900) for n in LOADS))
    step_ms, decode_ms, prefill_ms = times_ms(found)
    rate, _, measured_ms = means(32, outside_ms=900)
    decoding = rate * OUTPUT * measured_ms / 1000
    per_token_ms = step_ms + decode_ms * decoding + prefill_ms * PROMPT * (decoding - 1) / OUTPUT
    assert per_token_ms == pytest.approx(measured_ms, rel=0.1)
    assert "outside the engine" in found["notes"][1]


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        ([vllm(8)], "a profile needs different loads"),
        ([vllm(1), vllm(8, model_id="other")], "choose one with --model"),
        ([vllm(1), vllm(8, completed=0)], "1.txt, line 1: completed is '0'"),
        ([vllm(1), vllm(8, mean_tpot_ms=None)], "--percentile-metrics"),
        ([genai_perf(1).replace("Inter Token", "Request")], "--streaming"),
        ([genai_perf(1) + genai_perf(8)], "is there twice"),
        ([vllm(1), "batch,ms\n1,2"], "1.txt: unlike the others"),
    ],
)
def test_what_the_runs_lack_is_said(profile, texts, said):
    files = {f"{at}_txt": text for at, text in enumerate(texts)}
    assert said in profile.refusal(*(name.replace("_", ".") for name in files), **files)


@needs_shared
@pytest.mark.parametrize("pattern", ["vllm-bench-*.json", "aiperf-*.csv"])
def test_the_shared_runs_give_back_what_they_measured(profile, pattern):
    step_ms, decode_ms, prefill_ms = times_ms(profile.json(*SHARED.glob(pattern)))
    assert step_ms + 600 * prefill_ms == pytest.approx(48, rel=0.01)
    assert (step_ms + 31 * decode_ms) / (1 - 10.39 * 0.6 * prefill_ms) == pytest.approx(14.8, rel=0.05)


def analyzer(*rows, instances=1):
    """A row is the configuration, the concurrency, the throughput and the p99."""
    header = "Model,Batch,Concurrency,Model Config Path,Instance Group,Max Batch Size,Satisfies Constraints,"
    lines = (f"m,1,{load},m_config_{config},{instances}:GPU,8,Yes,{rate},{p99}" for config, load, rate, p99 in rows)
    return "\n".join([header + "Throughput (infer/sec),p99 Latency (ms)", *lines, "\n"])


def table_ms(found):
    return {point["batch_size"]: round(1000 * point["latency_s"]) for point in found["table"]}


def test_model_analyzers_sweep_gives_batch_times_without_the_queue(profile):
    text = analyzer((0, 64, 615.4, 110), (0, 2, 166.7, 13), (0, 4, 285.7, 15), (0, 16, 615.4, 27), instances=2)
    found = profile.json("t.csv", t_csv=text)
    assert (table_ms(found), found["batching"]["instances"]) == ({1: 12, 2: 14, 8: 26}, 2)
    assert found["batching"]["max_queue_delay_s"] is None


def test_the_batchers_wait_is_no_part_of_a_batchs_time(profile):
    found = profile.json("t.csv", t_csv=analyzer((0, 1, 4.7, 213), (0, 4, 18.3, 219), (0, 8, 307.7, 27)))
    assert (table_ms(found), found["batching"]["max_queue_delay_s"]) == ({8: 26}, 0.19)
    assert "lines 2-3" in found["notes"][1]


def test_model_analyzers_configurations_are_not_mixed(profile):
    text = analyzer((0, 8, 307.7, 27), (1, 16, 100, 170))
    assert "--where 'Model Config Path=m_config_1'" in profile.refusal("t.csv", t_csv=text)
    assert table_ms(profile.json("t.csv", "--where", "Model Config Path=m_config_1")) == {8: 80}


@needs_shared
def test_the_shared_sweep(profile):
    found = profile.json(SHARED / "model-analyzer.csv")
    assert (found["model"], table_ms(found)) == ("tagger", {4: 80})
    assert (found["batching"]["max_batch_size"], found["batching"]["max_queue_delay_s"]) == (4, 1.5)
