"""The files are worked out by hand, for a model whose batch takes 2 ms an item and 10 ms besides."""

import zipfile
from pathlib import Path

import pytest

SERVER = "Network+Server Send/Recv,Server Queue,Server Compute Input,Server Compute Infer,Server Compute Output"
STEP_HEADER = f"Concurrency,Inferences/Second,Client Send,{SERVER},Client Recv"
HEADER = f"{STEP_HEADER},p50 latency,p99 latency"


def row(concurrency, client_batch=1, server_batch=None, instances=1):
    """A closed loop, whose requests spend 100 us outside the server."""
    batch = server_batch or client_batch
    busy_us = 2000 * batch + 10_000
    latency_us = max(busy_us + 100, concurrency * client_batch * busy_us / (batch * instances))
    rate = concurrency * client_batch * 1e6 / latency_us
    return (
        f"{concurrency},{rate:.2f},20,70,{latency_us - busy_us - 100:.0f},300,{busy_us - 500},200,10,{latency_us},1e6"
    )


def csv(*rows, header=HEADER):
    return "\n".join([header, *rows])


def line(found):
    return pytest.approx((found["alpha_s"], found["beta_s"]), rel=0.01)


def sizes(found):
    return [point["batch_size"] for point in found["table"]]


def test_a_file_for_each_client_batch_gives_the_line(profile):
    files = {f"b{size}_csv": csv(row(3, size), row(1, size)) for size in (1, 6, 64)}
    found = profile.json("b1.csv", "b6.csv", "b64.csv", **files)
    assert (sizes(found), line(found)) == ([1, 6, 64], (0.002, 0.01))
    assert found["batching"]["max_batch_size"] is None
    assert "A plan takes it that dynamic_batching is on." in found["notes"][-1]


def test_files_that_were_joined_with_their_headers_do_too(profile):
    found = profile.json("t.csv", t_csv="\n".join(csv(row(1, size)) for size in (1, 6, 64)))
    assert (sizes(found), line(found)) == ([1, 6, 64], (0.002, 0.01))


@pytest.mark.parametrize("instances", [1, 2])
def test_the_servers_batches_are_worked_out_whatever_the_rows_order(profile, instances):
    text = csv(*(row(2 * batch * instances, 1, batch, instances) for batch in (16, 4)), row(1))
    found = profile.json("t.csv", *["--instances", "2"] * (instances > 1), t_csv=text)
    assert (sizes(found), line(found)) == ([1, 4, 16], (0.002, 0.01))
    assert found["batching"]["instances"] == instances
    assert found["breakdowns"][0] == {
        "load": "concurrency 1",
        "stages": {"queue_s": 0, "input_s": 0.0003, "compute_s": 0.0115, "output_s": 0.0002, "rest_s": 0.0001},
        "steps": {},
    }


def test_a_queue_that_never_becomes_a_batch_shows_a_server_that_does_not_batch(profile):
    assert profile.json("t.csv", t_csv=csv(row(1), row(4)))["batching"]["max_batch_size"] == 1


def test_the_batchers_own_delay_does_not(profile):
    assert profile.json("t.csv", t_csv=csv("1,16.1,20,70,50000,300,11500,200,10,62100,1e6"))["batching"] == {
        **dict.fromkeys(["max_batch_size", "instances", "max_queue_delay_s", "max_queue_size", "queue_timeout_s"]),
        "preferred_batch_sizes": [],
    }


def test_request_rates_tell_the_client_batch_and_leave_out_batches_of_unknown_size(profile):
    rows = ("5,20,20,70,0,300,17500,200,10,18100,1e6", "20,79,20,70,9000,300,25500,200,10,35000,1e6")
    found = profile.json("t.csv", t_csv=csv(*rows, header=HEADER.replace("Concurrency", "Request Rate")))
    assert [(point["batch_size"], point["latency_s"]) for point in found["table"]] == [(4, 0.018)]
    assert "how large the batches were: 20 requests/s" in found["notes"][1]


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        (
            f"Concurrency,Inferences/Second,Response Throughput,Client Send,{SERVER},Server Cache Hit,"
            "Server Cache Miss,Client Recv,p50 latency,p97 latency,Avg GPU Utilization",
            "1,82,164,20,60,0,300,11500,200,0,10,10,12100,13000,GPU-1:0.5;",
        ),
        (
            "Concurrency,Inferences/Second,Client Send,Network+Server Send/Recv,Server Queue,Server Compute,"
            "Client Recv,p50 latency",
            "1,82,20,70,0,12000,10,12100",
        ),
        ("Concurrency,Inferences/Second,Client Send,Client Recv,p50 latency", "1,82,20,10,12030\n9,83,20,10,108000"),
        (HEADER, "1,82,20,12000,0,0,0,0,10,12030,13000"),
    ],
    ids=["optional columns", "an old release", "no server columns", "empty server columns"],
)
def test_columns_are_found_by_name(profile, header, cells):
    assert profile.json("t.csv", t_csv=csv(cells, header=header))["table"] == [
        {"batch_size": 1, "latency_s": 0.012, "spread_s": None}
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Concurrency,Inferences/Second,Client Send,Client Recv,p50 latency\n4,82,20,10,48000", "lacks the server's"),
        (csv("1,0,0,0,0,0,0,0,0,0,0"), "no request was answered"),
        (csv(row(1), "2,83,20,70"), "line 3: '' in column"),
        (csv(row(1), header=HEADER.replace("Concurrency", "Threads")), "needs the column Concurrency or Request Rate"),
        (csv(f"fp16,{row(1)}", f"int8,{row(1)}", header=f"type,{HEADER}"), "--where type=fp16, --where type=int8"),
    ],
)
def test_what_the_file_lacks_is_said(profile, text, message):
    assert message in profile.refusal("t.csv", t_csv=text)


def test_the_user_can_give_the_client_batch(profile):
    assert sizes(profile.json("t.csv", "--client-batch-size", 7, t_csv=csv(row(1, 6)))) == [7]


@pytest.mark.parametrize("sources", ["t.csv", "decode_v1.t.csv t.csv net_v2.t.csv", "all.zip"])
def test_an_ensembles_steps_are_found_beside_it(profile, sources):
    files = {
        "t.csv": csv(row(1)),
        "decode_v1.t.csv": csv("1,82,0,30,10,100,3000,100,0", header=STEP_HEADER),
        "net_v2.t.csv": csv("1,82,0,40,20,200,8500,100,0", header=STEP_HEADER),
    }
    with zipfile.ZipFile("all.zip", "w") as archive:
        for name, text in files.items():
            Path(name).write_text(text)
            archive.write(name)
    steps = "decode 0.01 0.10 3.00 0.10 0.03 3.24 net 0.02 0.20 8.50 0.10 0.04 8.86"
    assert f"concurrency 1 0.00 0.30 11.50 0.20 0.10 12.10 {steps}" in profile.text(*sources.split())
    step = profile.json("net_v2.t.csv")
    assert (step["model"], step["alpha_s"]) == ("net", 0.0088)
