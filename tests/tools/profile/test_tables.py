"""Plain tables, Nexus's files and tables of token times. Batches here take 2 ms an item and 10 ms besides."""

import gzip
from pathlib import Path

import pytest

NEXUS = """caffe:made_up:1
SOME_GPU
Forward latency
batch,latency(us),std(us),memory(B)
1,12000,120,1000
2,14000,140,1000
8,26000,260,4000
Preprocess latency
mean(us),std(us)
3000,100
Postprocess latency
mean(us),std(us)
0,0
"""
TOKENS = "model,tensor_parallel,prompt_size,batch_size,prompt_time,token_time\n"


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("batch,latency_ms\n1,12\n2,14\n8,26", ""),
        ("Our runs\n\nLatency (µs);Batch Size\n12000,0;1\n14000,0;2\n26000,0;8\n;", ""),
        ("bs\ttime\n\t(s)\n1\t0.012\n2\t0.014\n8\t0.026", ""),
        ("batch,latency\n1,12 ms\n2,0.014s\n8,26000us", ""),
        ("batch,latency\n1,12\n2,14\n8,26", "--latency-unit ms"),
        ("1 12\n2 14\n8 26", "--latency-unit ms"),
        ("| batch | ms |\n|---|---|\n| 1 | 12 |\n| 2 | 14 |\n| 8 | 26 |", ""),
        ('[{"batchSize": 1, "latencyMs": 12}, {"batchSize": 8, "latencyMs": 26}]', ""),
        ("batch,p99_ms,mean_ms,p50_ms,ms_per_item,images/s\n1,30,12,11,12,83\n8,50,26,25,3.25,307", ""),
        ("batch,p99 latency (ms),p50 latency (ms)\n1,30,12\n8,50,26", ""),
        ("batch,throughput\n5,250\n20,400", ""),
        ("batch,batches/s\n5,50\n20,20", ""),
        ("batch,throughput (batches/sec)\n5,50\n20,20", ""),
        ("batch,throughput (images/min)\n5,15000\n20,24000", ""),
        ("batch,images_sec\n5,250\n20,400", ""),
        ("batch,inference_sec\n1,0.012\n8,0.026", "--latency-column inference_sec"),
        ("batch,fps,duration_s\n5,250,60\n20,400,60", ""),
        ("batch,total_time_s,items/s\n5,2,250\n20,5,400", ""),
        ("batch,total_latency_ms\n1,12\n8,26", ""),
        ("batch,total_time_s\n1,0.012\n8,0.026", "--latency-column total_time_s"),
        ("n,a_ms,b_ms\n1,1,12\n8,1,26", "--batch-column n --latency-column 3"),
        ("batch,latency_ms\n1,12\n8,26\n512,OOM\n1024,", ""),
        ("run,batch,latency_ms,watts\n1,1,11,70\n1,8,25,91\n2,1,13,72\n2,8,27,90", ""),
        ("model,batch,latency_ms\na,1,12\na,8,26\nb,1,99", "--model a"),
        ("seq_len,batch,latency_ms\n128,1,12\n128,8,26\n512,1,40\n512,8,99", "--where seq_len=128"),
        ("batch,Latency (mS)\n1,12\n8,26", ""),
        ("batch,Latency (uSec)\n1,12000\n8,26000", ""),
        ("batch,time (micro-seconds)\n1,12000\n8,26000", ""),
        ("batch,latency_ms,avg_h2d_ms\n1,12,1\n8,26,2", ""),
        ("batch,latency_ms,avg_time_ms\n1,1,12\n8,2,26", ""),
        ("batch,tp99_latency_ms,worst_latency_ms,median_ms\n1,30,40,12\n8,50,60,26", ""),
        ("sample_id,batch,ms\na,1,11\na,8,25\nb,1,13\nb,8,27", ""),
        (NEXUS, ""),
        (NEXUS.replace("\n", ",,,\r\n"), ""),
    ],
)
def test_every_spelling_gives_the_same_line(profile, text, flags):
    found = profile.json("t.csv", *flags.split(), t_csv=text)
    assert (found["alpha_s"], found["beta_s"]) == (0.002, 0.01)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", "", "no rows of data"),
        ("batch,latency\n1,12", "", "line 2: column 'latency' has no unit"),
        ("batch,latency_ms\n1,12", "--latency-unit s", "another unit than --latency-unit"),
        ("batch,latency_ms\n1,12\n2,-1", "", "line 3: '-1' in column 'latency_ms' must be a time"),
        ("batch,latency_ms\n1,12\n2,1e300", "", "line 3: '1e300' in column 'latency_ms' must be a time"),
        ("batch,latency_ms\n1,12\n0,1", "", "line 3: '0' in column 'batch' must be a number from 1"),
        ("batch,latency_ms\n1,12\n2,slow", "", "line 3: 'slow' in column 'latency_ms' is not a number"),
        ("batch,latency_ms\n1,NaN", "", "has no measurements"),
        ("batch,p99_ms\n1,12", "", "lacks a batch's mean latency"),
        ("batch,it/s\n1,12", "", "call it items/s or batches/s"),
        ("batch,it/s\n1,12", "--latency-column 2", "may count neither items nor batches"),
        ("batch,tokens_sec\n1,12", "", "call it items/s or batches/s"),
        ("batch,tokens_sec\n1,12", "--latency-column 2", "may count neither items nor batches"),
        ("batch,total_token_throughput\n1,12", "", "call it items/s or batches/s"),
        ("batch,total_token_throughput\n1,12", "--latency-column 2", "may count neither items nor batches"),
        ("batch,total_time_s\n1,12", "", "--latency-column"),
        ("batch,gpu_ms,total_ms\n1,12,13", "", "--latency-column"),
        ("batch,latency_ms,time_ms\n1,12,3", "", "several columns may be the latency"),
        ("load,latency_ms\n1,12", "", "lacks the batch size"),
        ("batch,cpu_ms,gpu_ms\n1,12,3", "", "--latency-column"),
        ("gpu,batch,ms\nT4,1,9\nA100 80GB,2,3", "", "--where gpu=T4, --where 'gpu=A100 80GB'"),
        ("seq_len,batch,ms\n128,1,12\n128,8,26\n512,1,40\n512,8,99", "", "--where seq_len=128, --where seq_len=512"),
        ("seq_len,batch,ms\n128,1,12\n128,8,26\n512,1,40\n512,8,OOM", "", "--where seq_len=128, --where seq_len=512"),
        ("model_id,batch,ms\na,1,12\na,8,26\nb,1,40\nb,8,99", "", "--where model_id=a, --where model_id=b"),
        ("sample_rate,batch,ms\n8,1,12\n8,8,26\n16,1,40\n16,8,99", "", "--where sample_rate=8"),
        ("precision," + TOKENS + "fp8,m,1,10,1,5,5\nfp16,m,1,10,2,9,9", "", "--where precision=fp8"),
        ("gpu,batch,ms\nT4,1,9", "--where gpu=L4", "no row has 'L4' in column 'gpu'; choose among 'T4'"),
        ("batch,ms\n1,9", "--client-batch-size 2", "t.csv is a plain table; leave it out"),
        ("batch,ms\n" + "1,9\n" * 100_001, "", "may have at most 100,000 lines"),
        (NEXUS.replace("3000,", "soon,"), "", "line 10: 'soon'"),
        (NEXUS + NEXUS, "", "line 16: a second Forward latency"),
        ("prompt_size,batch_size,prompt_time\n1,1,1", "", "needs the column token_time"),
        (TOKENS + "m,1,10,1,5,5", "", "two different batch sizes"),
    ],
    ids=lambda text: text[:24],
)
def test_what_a_table_lacks_is_said(profile, text, flags, message):
    assert message in profile.refusal("t.csv", *flags.split(), t_csv=text)


def test_nexus_has_a_preamble_a_spread_and_times_on_the_cpu(profile):
    Path("n.txt.gz").write_bytes(gzip.compress(NEXUS.encode("utf-16")))
    found = profile.json("n.txt.gz")
    assert (found["model"], found["hardware"], found["service_spread"]) == ("caffe:made_up:1", "SOME_GPU", 0.01)
    assert (found["preprocess_s"], found["postprocess_s"]) == (0.003, 0)


def test_a_row_that_is_left_out_is_named(profile):
    assert "left out: line 3." in profile.text("t.csv", t_csv="batch,ms\n1,12\n64,OOM\n8,26")


@pytest.mark.parametrize(("name", "is_guess"), [("time_s", True), ("latency_s", False), ("avg_s", False)])
def test_a_time_that_may_not_be_a_batchs_is_said_to_be_taken_as_one(profile, name, is_guess):
    notes = profile.json("t.csv", t_csv=f"batch,{name}\n1,12\n2,14\n8,26")["notes"]
    assert [f"{name!r} is taken as one batch's" in note for note in notes] == [True] * is_guess


def test_files_of_different_models_are_not_joined(profile):
    assert "differ in model" in profile.refusal("a.txt", "b.txt", a_txt=NEXUS, b_txt=NEXUS.replace("made_up", "other"))


def test_token_times_keep_every_layout_but_not_failed_runs(profile):
    rows = [f"org/m,{gpus},100,{batch},{50 * batch},{20 + batch}" for gpus in (2, 4) for batch in (1, 2, 4)]
    found = profile.json("t.csv", t_csv=TOKENS + "\n".join([*rows, "org/m,2,100,64,30,20", "org/m,8,100,1,9,9"]))
    assert [(each["name"], each["model"], each["gpus_per_replica"]) for each in found["layouts"]] == [
        ("org/m/2", "org/m", 2),
        ("org/m/4", "org/m", 4),
    ]
    assert [tuple(step.values()) for step in found["layouts"][0]["prefill"]] == [(100, 0.05), (200, 0.1), (400, 0.2)]
    assert "'org/m/8'" in found["notes"][0]
    assert "from line 8" in found["notes"][1]


@pytest.mark.parametrize(
    "text",
    [
        "prompt_size,batch_size,prompt_time_ms,token_time_ms\n100,1,50,20\n100,2,90,22",
        "prompt_size,batch_size,Prompt time (s),Token time (us)\n100,1,0.05,20000\n100,2,0.09,22000",
    ],
)
def test_token_times_may_have_units(profile, text):
    [layout] = profile.json("t.csv", t_csv=text)["layouts"]
    times_s = [step["latency_s"] for step in layout["prefill"] + layout["decode"]]
    assert times_s == pytest.approx([0.05, 0.09, 0.02, 0.022])
