import json
import random
import re

import numpy as np
import pytest
from typer.testing import CliRunner

from warmline.cli.main import validate
from warmline.tools.validate.scaling.speedup import Sample, speedup, student_t

SETUP = {
    "model": "m",
    "precision": "fp16",
    "input_tokens": "512",
    "percentile": "p99",
    "batch_size": "8",
    "interconnect": "nvlink",
    "cuda": "12.1",
}


def table(header, *rows, **last):
    """With every field, the same in each row but for what `last` changes in the last."""
    setups = [SETUP] * (len(rows) - 1) + [SETUP | last]
    lines = [f"{row},{','.join(setup.values())}" for row, setup in zip(rows, setups, strict=True)]
    return "\n".join([f"{header},{','.join(SETUP)}", *lines, ""])


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(text, *flags, reference=None):
        (tmp_path / "runs.csv").write_text(text, encoding="utf-8")
        if reference:
            (tmp_path / "ref.csv").write_text(reference)
            flags = (*flags, "--reference", "ref.csv")
        return CliRunner().invoke(validate, ["scaling", "runs.csv", *flags], catch_exceptions=False)

    return invoke


@pytest.fixture
def read(run):
    def parse(text, *flags, **more):
        result = run(text, "--json", *flags, **more)
        assert result.exit_code in (0, 1), result.output
        whole = json.loads(result.stdout, parse_constant=pytest.fail)
        assert result.exit_code == (whole["verdict"] == "fault")
        return whole

    return parse


def along(whole, key, series=0):
    return [point[key] for point in whole["series"][series]["points"]]


def not_ok(whole):
    return [(check["name"], check["subject"], check["verdict"]) for check in whole["checks"] if check["cause"]]


def causes(whole):
    return " ".join(check["cause"] or "" for check in whole["checks"])


@pytest.mark.parametrize(
    "text", [table("gpus,time_s", "4,30", "1,96", "2,48"), table("gpus,rps", "1,5", "2,10", "4,16")]
)
def test_times_and_rates(read, text):
    whole = read(text)
    assert (whole["verdict"], along(whole, "n")) == ("ok", [1, 2, 4])
    assert along(whole, "speedup") == pytest.approx([1, 2, 3.2])
    assert along(whole, "efficiency") == pytest.approx([1, 1, 0.8])


def test_a_baseline_of_more_than_one_gpu(read):
    whole = read(table("shards,latency_ms", "4,90", "16,30"))
    assert (whole["series"][0]["baseline_n"], along(whole, "speedup"), along(whole, "efficiency")) == (
        4,
        [1, 3],
        [1, 0.75],
    )


def test_the_threshold_goes_by_the_mode_and_can_be_set(read):
    text = table("gpus,rps", "1,100", "4,320")
    assert read(text, "--mode", "shards")["verdict"] == "ok"
    assert not_ok(read(text, "--mode", "replicas")) == [("efficiency", "4 replicas", "fault")]
    assert read(text, "--mode", "replicas", "--min-efficiency", "80%")["verdict"] == "ok"
    assert read(text, "--min-efficiency", "0.81")["verdict"] == "fault"


def test_the_spread_of_repeats_by_hand(read):
    whole = read(table("gpus,rps", "1,98", "1,100", "1,102", "2,176", "2,180", "2,184"))
    assert (along(whole, "repeats"), along(whole, "stdev")) == ([3, 3], [2, 4])
    # The relative errors are 0.01155 and 0.01283, or 0.01726 together; t is 2.79 at 3.96 degrees of freedom.
    assert along(whole, "speedup_interval")[1] == pytest.approx([1.7154, 1.8888], abs=1e-3)
    assert along(whole, "efficiency_interval")[1] == pytest.approx([0.8577, 0.9444], abs=1e-3)


@pytest.mark.parametrize(("freedom", "t"), [(1, 12.706), (2.5, 3.575), (10, 2.228), (20, 2.086), (120, 1.980)])
def test_students_t(freedom, t):
    assert student_t(freedom) == pytest.approx(t, rel=0.01)


@pytest.mark.parametrize("repeats", [(3, 3), (8, 4), (5, 1)])
def test_the_interval_holds_the_true_speedup_about_95_times_in_100(repeats):
    rng, held = np.random.default_rng(1), 0
    for _ in range(1500):
        draws = [rng.normal(mean, 0.05 * mean, count) for mean, count in zip((25, 100), repeats, strict=True)]
        ratio = speedup(*(Sample(len(x), x.mean(), x.std(ddof=1) if len(x) > 1 else None) for x in draws), "time")
        held += ratio.low <= 4 <= ratio.high
    assert 0.93 <= held / 1500 <= 0.98


def test_a_spread_that_spans_the_threshold_neither_passes_nor_fails(read):
    whole = read(table("gpus,rps", "1,90", "1,110", "1,100", "2,120", "2,150", "2,135"))
    assert not_ok(whole) == [("efficiency", "2 GPUs", "conditional")]


def test_more_than_linear_points_at_the_baseline(read):
    whole = read(table("tp,tokens/s", "1,100", "2,260"))
    assert (whole["verdict"], along(whole, "efficiency")[1]) == ("conditional", 1.3)
    assert "baseline was held back" in causes(whole)


def test_a_loss_points_to_what_the_mode_depends_on(read):
    assert "Suspect the interconnect" in causes(read("tp,latency\n1,100\n8,30"))
    assert "what they share" in causes(read("replicas,rps\n1,100\n8,400"))
    assert "--mode" in causes(read("gpus,rps\n1,100\n8,400"))


def test_replicas_do_not_shorten_a_request(read):
    alone = read(table("replicas,latency_ms", "1,100", "4,101"))
    assert (not_ok(alone), along(alone, "efficiency")) == ([("metric", "the runs", "conditional")], [None, None])
    assert read(table("replicas,latency_ms,rps", "1,100,50", "4,101,198"))["verdict"] == "ok"
    assert not_ok(read(table("replicas,latency_ms,rps", "1,100,50", "4,150,198"))) == [
        ("latency", "latency_ms on 4 replicas", "fault")
    ]
    assert read(table("shards,latency_ms", "1,100", "4,101"))["verdict"] == "fault"
    assert read(table("replicas,elapsed", "1,100", "4,26"))["verdict"] == "ok"


@pytest.mark.parametrize(
    "text",
    [
        "gpus,mode,rps\n1,single,100\n2,tensor parallel,160\n2,data parallel,198\n4,DP,390",
        "gpus,mode,rps\n1,shards,100\n2,shards,160\n2,replicas,198\n4,replicas,390",
        "tp,dp,rps\n1,1,100\n2,1,160\n1,2,198\n1,4,390",
        "gpus,replicas,rps\n1,1,100\n2,1,160\n2,2,198\n4,4,390",
    ],
)
def test_shards_and_replicas_in_one_table_are_two_series(read, text):
    whole = read(text)
    assert [series["mode"] for series in whole["series"]] == ["shards", "replicas"]
    assert (along(whole, "efficiency", 0), along(whole, "efficiency", 1)) == ([1, 0.8], [1, 0.99, 0.975])


def test_replicas_of_several_shards_and_a_run_with_no_peer(read):
    whole = read("tp,pp,replicas,rps\n2,2,1,100\n2,2,3,270\n8,1,2,500")
    assert (along(whole, "n"), along(whole, "gpus"), along(whole, "efficiency")) == ([1, 3], [4, 12], [1, 0.9])
    assert any("Not judged" in note and "line 4" in note for note in whole["notes"])


def test_load_may_grow_only_in_step_with_replicas(read, run):
    text = "{},rps,{}\n1,100,8\n4,390,{}"
    assert "sum over" not in causes(read(text.format("replicas", "concurrency", 32)))
    assert "sum over" not in causes(read(text.format("replicas", "global_batch_size", 32)))
    assert "sum over the replicas" in causes(read(text.format("replicas", "batch", 32)))
    for words in [("replicas", "concurrency", 16), ("shards", "concurrency", 32), ("replicas", "batch_per_gpu", 32)]:
        assert "differ in batch or concurrency" in run(text.format(*words)).stderr
    assert "--mode replicas" in run(text.format("gpus", "concurrency", 32)).stderr


@pytest.mark.parametrize(
    ("column", "cell", "field"),
    [
        ("model", "other", "model"),
        ("precision", "int8", "precision"),
        ("input_tokens", "128", "request shape"),
        ("percentile", "p50", "percentile"),
        ("batch_size", "16", "batch or concurrency"),
        ("interconnect", "pcie", "interconnect"),
        ("cuda", "12.10", "software"),
    ],
)
def test_runs_that_differ_are_refused_by_field_and_line(run, read, column, cell, field):
    rows = ("gpus,latency_ms", "2,100", "2,101", "4,52")
    result = run(table(*rows, **{column: cell}), "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert re.search(f"differ in {field}.*'{SETUP[column]}' on lines 2-3; '{cell}' on line 4", result.stderr)
    blank = read(table(*rows, **{column: ""}))
    assert (blank["verdict"], blank["missing_fields"]) == ("conditional", [field])


def test_metrics_that_differ_are_refused_or_judged_apart(run, read):
    text = "gpus,metric,value\n1,ttft,100\n2,ttft,50\n1,throughput,10\n2,throughput,15"
    assert "differ in metric: 'ttft' on lines 2-3; 'throughput' on lines 4-5" in run(text).stderr
    whole = read(text, "--group-by", "metric")
    assert (along(whole, "speedup", 0), along(whole, "speedup", 1)) == ([1, 2], [1, 1.5])


@pytest.mark.parametrize(
    ("header", "one", "other", "column"),
    [
        ("measure", "ttft", "tpot", "measure"),
        ("metric,unit", "throughput,req/s", "throughput,tokens/s", "unit"),
        ("metric name", "p50 ttft", "p99 ttft", "metric name"),
    ],
)
def test_the_column_that_a_refusal_offers_tells_the_runs_apart(run, read, header, one, other, column):
    text = f"gpus,{header},value\n1,{one},10\n2,{one},10\n1,{other},20\n2,{other},20"
    assert re.findall("--group-by '(.*)'", run(text).stderr) == [column]
    assert len(read(text, "--group-by", column)["series"]) == 2


@pytest.mark.parametrize(("name", "size"), [("latency_ns", 10**6), ("latency (msecs)", 1), ("latency_usecs", 1000)])
def test_a_reference_may_have_any_unit_of_time(read, name, size):
    reference = f"gpus,{name}\n1,{100 * size}\n2,{50 * size}"
    points = along(read("gpus,latency_ms\n1,100\n2,50", reference=reference), "reference")
    assert [each["mean"] for each in points] == pytest.approx([100, 50])


def test_other_spellings_of_one_setting_do_not_differ(read):
    text = table("gpus,latency", "1,100", "2,52", precision="Float16", percentile="0.99", batch_size="8.0")
    assert read(text.replace("nvlink", "none", 1))["verdict"] == "ok"


def test_a_users_rate_stays_flat_on_replicas_and_grows_on_shards(read):
    assert read(table("replicas,tokens/s/user", "1,30", "4,30"))["verdict"] != "fault"
    assert read(table("replicas,tokens/s/user", "1,30", "4,20"))["verdict"] == "fault"
    assert along(read(table("shards,tokens/s/user", "1,30", "4,60")), "efficiency") == [1, 0.5]


def test_a_run_without_its_rate_is_named(read):
    whole = read(table("replicas,rps,p99_ms", "1,100,50", "2,190,50", "4,,50"))
    assert "Not judged, as it is blank: rps on line 4." in whole["notes"]


def test_fields_left_out_are_named(read):
    fields = ["model", "precision", "request shape", "batch or concurrency", "interconnect", "software"]
    assert read("gpus,rps\n1,10\n2,19")["missing_fields"] == fields
    assert read("gpus,p99_ms\n1,19\n2,10")["missing_fields"] == fields
    assert {"metric", "percentile"} < set(read("gpus,value\n1,19\n2,10", "--values", "latency")["missing_fields"])


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("# GPUs,Throughput (img/s)\n1,100\n4,320", ""),
        ("Benchmark of May\n\nnGPUs;Wall time [s]\n1;6,4\n4;2,0", ""),
        ("| world_size | Tokens/sec |\n|--|--|\n| 1 | 1,000.0 | \n| 4 | 3,200.0 |", ""),
        ("GPU,GPU count,duration_s,gpu_hours,error_rate,QPS\nL4,1,60,1,0,100\nL4,4,60,4,0,320", ""),
        ("nodes,gpus_per_node,tokens/s/GPU\n1,1,100\n2,2,80", ""),
        ("n,value,unit\n1,0.32,s\n4,100,ms", "--gpus-column n"),
        ("gpus,latency\n1,1.6s\n4,500 ms", ""),
        ("gpus,p99_ms\n1,1600\n4,0.5s", ""),
        ("gpus,runtime\n1,64s\n4,20s", ""),
        ("gpus,ms_per_batch\n1,32\n4,10", ""),
        ("gpus,rps,drop_rate,cache miss rate,acceptance_rate\n1,100,0,3,.7\n4,320,0,3,.7", ""),
        ("gpus,model,model_id,rps\n1,llama,meta/l-8b,100\n4,llama,meta/l-8b,320", ""),
        ("gpus,run1,run2\n1,99,101\n4,321,319", "--values rate"),
        ('[{"numGpus": 1, "stepTimeMs": 32}, {"numGpus": 4, "stepTimeMs": 10}]', ""),
        ("1,100\n4,320", "--gpus-column 1 --value-column 2 --values rate"),
    ],
)
def test_columns_as_people_name_them(read, text, flags):
    whole = read(text, *flags.split())
    assert (len(whole["series"]), along(whole, "gpus")) == (1, [1, 4])
    assert along(whole, "speedup") == pytest.approx([1, 3.2])


def test_a_reference_sets_what_is_expected(read):
    runs = table("tp,latency_ms", "1,100", "8,25")
    assert read(runs)["verdict"] == "fault"
    whole = read(runs, reference=table("gpus,latency (s)", "1,0.1", "8,0.024", "16,0.02"))
    assert whole["verdict"] == "ok"
    assert along(whole, "reference")[1]["efficiency"] == pytest.approx(100 / 24 / 8)
    better = table("tp,latency_ms", "1,100", "8,20")
    assert [name for name, *_ in not_ok(read(runs, reference=better))] == ["efficiency", "reference"]
    assert read(runs, "--reference-tolerance", "25%", reference=better)["verdict"] == "ok"


def test_a_fleet_that_scales_well_but_is_slow_throughout(read):
    whole = read(table("gpus,rps", "1,70", "2,140"), reference=table("gpus,rps", "1,100", "2,195"))
    assert not_ok(whole) == [("reference", "1 GPU", "fault"), ("reference", "2 GPUs", "fault")]
    assert "each GPU is slow" in causes(whole)


def test_a_reference_on_other_gpus_is_held_only_to_its_efficiency(read):
    whole = read(
        table("gpus,rps,gpu", "1,70,L4", "2,140,L4"), reference=table("gpus,rps,gpu", "1,200,L40", "2,390,L40")
    )
    assert not_ok(whole) == [("comparable", "the runs", "conditional")]


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (
            "tp,p99_ms,dtype\n1,9,fp8\n2,5,fp8",
            "differ in precision: 'fp16' on lines 2-3; 'fp8' on lines 2-3 of ref.csv",
        ),
        ("tp,p50_ms\n1,9\n2,5", "differ in percentile"),
        ("tp,rps\n1,9\n2,15", "differ in metric"),
        ("tp,p99\n1,9000\n2,5000", "ref.csv, line 2: 'p99' has no unit"),
        ("replicas,p99_ms\n2,9\n4,9", "shards are not compared with replicas"),
    ],
)
def test_a_reference_must_be_alike_too(run, reference, message):
    result = run("tp,p99_ms,precision\n1,9,fp16\n2,5,fp16", reference=reference)
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", "", "no rows"),
        ("a,rps\n1,2", "", "no column gives each run's GPUs"),
        ("gpus,b\n1,2", "", "no column is a time or a rate"),
        ("gpus,value\n1,2\n2,3", "", "line 2: 'value' may be a time or a rate"),
        ("gpus,rps\n2,2\n2,3", "", "no two runs differ only"),
        ("gpus,rps\n1,2\n0,3", "", "line 3: '0' in column 'gpus' is not a count"),
        ("gpus,rps\n1,2\n2,0", "", "line 3: '0' in column 'rps' is not a time or a rate above 0"),
        ("gpus,rps\n1,2\n2,NaN", "", "line 3: 'NaN' in column 'rps' is no measurement"),
        ("gpus,rps\n1,2\n2,3\n4,OOM", "", "line 4: 'OOM' in column 'rps' is not a number"),
        ("gpus,rps\n1,2ms\n2,3ms", "", "line 2: '2ms' in column 'rps' is a time"),
        ("gpus,latency\n1,2s\n2,900", "", "line 3: 'latency' has no unit"),
        ("nodes,tokens/s/node\n1,100\n2,99", "", "is one node's"),
        ("tp,rps,max_tokens\n1,2,128\n2,3,64", "", "differ in request shape"),
        ("tp,rps,tokens_in\n1,2,128\n2,3,64", "", "differ in request shape"),
        ("tp,rps,model_path\n1,2,/a\n2,3,/b", "", "differ in model"),
        ("gpus,tp,dp,rps\n1,1,1,2\n4,2,1,3", "", "line 3: 4 GPUs are not 1 replicas of 2 shards"),
        ("gpus,mode,rps\n1,tp,2\n4,tp+dp,3", "", "line 3: 'tp+dp' in column 'mode' is neither"),
        ("tp,dp,rps\n1,1,2\n2,2,3", "", "no two runs differ only"),
        ("tp,rps\n1,2\n2,3", "--mode replicas", "no two runs differ only"),
        ("gpus,rps,p99\n1,2,9\n2,3,9", "--values latency", "column 'rps' looks like a rate"),
        ("gpus,rps\n1,2\n2,3", "--min-efficiency 80", "not a share"),
        ("gpus,rps\n1,2\n2,3", "--reference-tolerance 5%", "for use with --reference"),
    ],
)
def test_bad_input_is_refused_with_its_line(run, text, flags, message):
    result = run(text, *flags.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_no_table_ends_in_a_traceback(run):
    rng = random.Random(2)
    names = ["gpus", "tp", "replicas", "mode", "rps", "p99_ms", "time", "value", "metric", "batch", "unit", "gpu"]
    cells = ["1", "2", "4"] * 12 + ["", "1e15", "1e-12", "tp", "ms"]

    def draw(header):
        return "\n".join([",".join(header), *(",".join(rng.choices(cells, k=len(header))) for _ in range(4))])

    for _ in range(30):
        header = [rng.choice(names[:3]), rng.choice(names[4:7]), *rng.sample(names, rng.randint(0, 1))]
        flags = rng.choice([[], ["--json"]])
        assert run(draw(header), *flags, reference=rng.choice([None, draw(header)])).exit_code in (0, 1, 2)
