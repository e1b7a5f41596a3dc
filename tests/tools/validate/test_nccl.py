import gzip
import json
import random
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.tools.validate.nccl_logs import COLLECTIVES, SIZES, figures, log
from warmline.cli.main import validate

ROOT = Path(__file__).parents[3]
SAMPLE = ROOT / "../shared/samples/nccl/all_reduce_8xA100.log"
INFO = "{host}:701:733 [1] NCCL INFO Channel 00/02 :    0   1   2   3"


@pytest.fixture
def run(tmp_path):
    def invoke(content, *flags):
        (tmp_path / "n.log").write_bytes(content if isinstance(content, bytes) else content.encode())
        return CliRunner().invoke(validate, ["nccl", str(tmp_path / "n.log"), *flags], catch_exceptions=False)

    return invoke


@pytest.fixture
def read(run):
    def parse(content, *flags):
        result = run(content, "--json", *flags)
        assert result.exit_code in (0, 1), result.output
        whole = json.loads(result.stdout, parse_constant=pytest.fail)
        assert result.exit_code == (whole["verdict"] == "fault")
        return whole

    return parse


def not_ok(whole):
    return {check["name"]: check["verdict"] for check in whole["checks"] if check["verdict"] != "ok"}


def told(whole, name):
    return next(" ".join(map(str, check.values())) for check in whole["checks"] if check["name"] == name)


def without(text, pattern):
    return re.sub(rf"(?m)^.*(?:{pattern}).*\n", "", text)


def peak(collective="all_reduce", ranks=8):
    return pytest.approx(figures(collective, ranks, SIZES[-1], 200)[2], rel=1e-4)


@pytest.mark.skipif(not SAMPLE.exists(), reason="the public samples are not in ../shared")
def test_the_recorded_log_of_eight_a100s(read):
    whole = read(SAMPLE.read_bytes())
    assert (whole["collective"], whole["ranks"], whole["bus_factor"]) == ("all_reduce", 8, 1.75)
    assert whole["peak_busbw_gbps"] == pytest.approx(235.26, abs=0.01)
    assert (not_ok(whole), whole["has_wrong_values"]) == ({"values": "conditional"}, None)


@pytest.mark.parametrize("era", [2020, 2023, 2025])
@pytest.mark.parametrize("collective", COLLECTIVES)
def test_each_collective_has_its_factor_in_each_layout(read, collective, era):
    whole = read(log(collective, 4, era=era))
    assert (whole["verdict"], whole["ranks"]) == ("ok", 4)
    assert whole["bus_factor"] == COLLECTIVES[collective][0](4)
    assert whole["peak_busbw_gbps"] == peak(collective, 4)
    has_twin = era < 2025 and collective in ("all_gather", "hypercube", "gather", "scatter")
    assert whole["collective"] == (None if has_twin else collective)


def test_a_flag_or_an_echoed_command_names_what_the_figures_cannot(read, run):
    text = log("scatter", era=2023)
    assert "gather or scatter" in run(text).output
    assert read(text, "--collective", "Scatter")["collective"] == "scatter"
    assert read("+ mpirun build/scatter_perf -b 1M\n" + text)["collective"] == "scatter"


def test_figures_that_fit_several_factors_confirm_none(read):
    assert not_ok(read(log(era=2023, sizes=[8, 32]))) == {"bus_factor": "conditional"}


def test_a_collective_that_is_not_known_keeps_its_own_factor(read):
    whole = read(log().replace("all_reduce_perf", "bisection_perf"))
    assert (whole["collective"], not_ok(whole)) == (None, {"bus_factor": "conditional"})
    assert whole["peak_busbw_gbps"] == peak()


def each_line(prefix):
    return lambda text: "".join(prefix.format(n=n) + line for n, line in enumerate(text.splitlines(True), 95))


def inside_rows(after, noise):
    return lambda text: re.sub(rf"(?m)^( +\d+ +\d+ +float.*?{after})", lambda row: row[0] + noise, text)


SAVED = {
    "mpirun": each_line("[1,0]<stdout>:"),
    "srun": each_line(" 0: "),
    "kubectl": each_line("[pod/nccl-launcher-x7/main] 2025-03-01T10:00:00.{n}Z "),
    "containerd": each_line("2025-03-01T10:00:00.{n}Z stdout F "),
    "ci": each_line("test\tRun nccl\t[10:00:{n}] "),
    "numbered": each_line("{n}\t"),
    "colour": lambda text: each_line("\x1b[0;32m")(text).replace("\n", "\x1b[0m\r\n"),
    "docker": lambda text: "\n".join(json.dumps({"log": line}) for line in text.splitlines(True)),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "timestamps": lambda text: re.sub(r"(?m)^( +\d+ .*)", r"\1  2025-03-01 10:00:00", text),
    "tags inside rows": inside_rows("-1", "[1,0]<stdout>:"),
    "debug after the root": inside_rows("-1", f"{INFO}\n{INFO}\n".format(host="gpu-a")),
    "debug after a half": inside_rows("  0", f"{INFO}\n".format(host="gpu-a")),
    "debug inside a number": inside_rows(r"\.", f"{INFO}\n".format(host="gpu-a")),
    "a warning": inside_rows("-1", "\n[2025-03-01 10:00:00] gpu-a:7:7 [0] net.cc:9 NCCL WARN slow 1 2\n"),
    "debug under srun": lambda text: each_line("0: ")(SAVED["debug after the root"](text)),
    "debug under kubectl": lambda text: SAVED["kubectl"](SAVED["debug after a half"](text)),
    "some rank lines": lambda text: without(text, "Rank  [2-5]"),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_log_as_clusters_save_it_reads_like_a_clean_one(read, saved):
    clean, whole = read(log()), read(SAVED[saved](log()))
    assert (whole["verdict"], whole["collective"], whole["ranks"]) == ("ok", "all_reduce", 8)
    assert whole["tests"][0]["sizes"] == clean["tests"][0]["sizes"]
    assert len(whole["tests"]) == 1


def test_a_host_name_that_starts_with_a_digit_is_no_wrong_value(read):
    text = inside_rows("  0", f"{INFO}\n".format(host="73fe02"))(log(host="73fe02"))
    assert read(text)["verdict"] == "ok"


def test_extra_columns_are_passed_over(read):
    whole = read(log(extra="    12.50"))
    assert (whole["verdict"], whole["peak_busbw_gbps"]) == ("ok", peak())


def test_a_row_that_an_unlisted_host_broke_into_is_named_and_not_guessed(read):
    lines = log().splitlines(True)
    lines[16] = inside_rows("  0", f"{INFO}\n".format(host="7b"))(lines[16])
    whole = read("".join(lines))
    assert not_ok(whole) == {"completion": "conditional"}
    assert "line 17 lacks figures" in told(whole, "completion")


def test_the_in_place_half_of_alltoall_sets_no_peak(read):
    text = log("alltoall").replace(
        "# Out", "1000000 31250 float none -1  10.00 100.00 87.50 0  1.00 1000 875 N/A\n# Out"
    )
    assert (read(text)["verdict"], read(text)["peak_busbw_gbps"]) == ("ok", peak("alltoall"))


def test_several_tests_in_one_log_are_judged_apart(read):
    whole = read(log(era=2020) + log("broadcast", 4, era=2020) + log("all_gather", 2, error="3"))
    assert [(test["ranks"], test["bus_factor"], test["has_wrong_values"]) for test in whole["tests"]] == [
        (8, 1.75, False),
        (4, 1, False),
        (2, 0.5, True),
    ]
    assert (whole["verdict"], whole["ranks"]) == ("fault", 8)


def test_two_pods_that_write_at_once_are_kept_apart(read):
    first, second = each_line("[pod/a/c] ")(log("reduce")), each_line("[pod/b/c] ")(log(link_gbps=50))
    whole = read("".join(a + b for a, b in zip(first.splitlines(True), second.splitlines(True), strict=True)))
    assert [(test["collective"], round(test["peak_busbw_gbps"])) for test in whole["tests"]] == [
        ("reduce", 200),
        ("all_reduce", 50),
    ]


def test_split_groups_count_the_ranks_of_one(read):
    listed = "".join(f"#  Rank {n} Group {n % 8} Pid 1 on h{n // 8} device {n % 8} [0x0] GPU\n" for n in range(32))
    whole = read(without(log(ranks=4), "Rank").replace("devices\n", f"devices\n{listed}"))
    assert (whole["verdict"], whole["ranks"], whole["bus_factor"]) == ("ok", 4, 1.5)


def test_ranks_that_the_log_does_not_bear_out(read):
    assert not_ok(read(without(log(), "Rank  [4-7]"))) == {"bus_factor": "conditional"}
    assert read(without(log(), "Rank  [4-7]"), "--ranks", "8")["verdict"] == "ok"
    assert not_ok(read(log(), "--ranks", "16")) == {"ranks": "fault"}
    assert not_ok(read(log(ranks=1), "--link-peak", "300GB/s")) == {"ranks": "conditional"}


def test_without_rank_lines_the_flag_gives_the_ranks(read):
    text = without(log(ranks=1024), "Rank")
    assert (read(text)["ranks"], not_ok(read(text))) == (None, {"bus_factor": "conditional"})
    assert read(text, "--ranks", "1024")["bus_factor"] == 2 * 1023 / 1024


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (log(error="1"), "fault"),
        (log(error="1.04858e+06"), "fault"),
        (log(era=2020, error="1e-06"), None),
        (log(era=2020, error="3e-01"), "fault"),
        (log(era=2020, error="-nan"), "fault"),
        (log(era=2020).replace("0 OK", "2 FAILED"), "fault"),
        (log(error="N/A"), "conditional"),
        # nccl-tests allowed 1e-5 for each of the seven additions; 1e-2 for half, and 1e-12 for double.
        (log(era=2020, error="7e-05"), None),
        (log(era=2020, error="8e-05"), "fault"),
        (log(era=2020, error="6e-02").replace("float", "half"), None),
        (log(era=2020, error="4e-16").replace("float", "double"), None),
        (log(era=2020, error="2e-07").replace("float", "double"), "fault"),
        (log("alltoall", era=2020, error="1e+00"), "fault"),
        (log("alltoall", era=2020).replace("0 OK", "2 FAILED"), "fault"),
    ],
    ids=range(14),
)
def test_wrong_values_are_a_fault_and_rounding_is_not(read, text, verdict):
    assert not_ok(read(text)).get("values") == verdict


def test_one_wrong_value_in_place_is_named_by_its_line(read):
    lines = log().splitlines()
    lines[16] = lines[16][:-1] + "7"
    assert "7 wrong at 16 MiB (line 17)" in told(read("\n".join(lines)), "values")


def test_a_test_that_dies_before_its_first_line_is_a_fault(read):
    def faults(text):
        return [(each["name"], each["subject"]) for each in read(text)["checks"] if each["verdict"] == "fault"]

    no_gpu = "gpu-a: Test CUDA failure common.cu:9 'system not yet initialized'\n .. gpu-a pid 7: Test failure\n"
    assert faults(no_gpu * 2) == [("completion", "unnamed test")]
    assert faults(log() + no_gpu + log(era=2023)) == [("completion", "unnamed test (line 24)")]
    assert faults(log() + "+ ./all_gather_perf\nSegmentation fault\n") == [("completion", "all_gather (line 25)")]
    assert faults(log() + "srun: error: gpu-a: task 0: Exited with exit code 1\n") == []


def test_a_run_that_did_not_end(read, run):
    text = without(log(), "Out of bounds")
    failure = "gpu-a: Test NCCL failure common.cu:9 'unhandled system error'\n"
    assert not_ok(read(text)) == {"completion": "conditional"}
    assert not_ok(read(text[:-40])) == not_ok(read(without(text, f" {SIZES[-1]}  "))) == {"completion": "fault"}
    assert "stopped before its first row" in told(read(without(text, "float") + failure), "completion")
    assert "unhandled system error" in told(read(text + failure), "completion")
    assert "no whole row" in run(without(text, "float")).stderr


def test_bandwidth_comes_from_size_and_time_and_not_from_the_log(read):
    whole = read(log().replace("199.84", "299.84"))
    assert (not_ok(whole), whole["peak_busbw_gbps"]) == ({"bus_factor": "fault"}, peak())


def test_large_messages_that_stall_do_not_hide_behind_the_peak(read):
    slow = re.search(rf"(?m)^ +{SIZES[-1]} .*", log(link_gbps=40))[0]
    assert not_ok(read(re.sub(rf"(?m)^ +{SIZES[-1]} .*", slow, log()))) == {"fall_off": "fault"}


@pytest.mark.parametrize(
    ("flags", "share", "verdict", "hint"),
    [
        ("250GB/s", 0.8, None, "at least 70%"),
        ("5x400Gb/s", 0.8, None, "of 250 GB/s"),
        ("250GBps --min-efficiency 85%", 0.8, "fault", "NVLink"),
        ("500GB/s", 0.4, "fault", "both directions"),
        ("2000GB/s", 0.1, "fault", "write Gb/s"),
        ("400Gbps", 4, "conditional", "more than the link"),
    ],
)
def test_against_a_link_peak(read, flags, share, verdict, hint):
    whole = read(log(), "--link-peak", *flags.split())
    assert whole["link_efficiency"] == pytest.approx(share, rel=1e-3)
    assert not_ok(whole).get("link") == verdict
    assert hint in told(whole, "link")


def test_small_messages_do_not_condemn_a_link_unless_they_are_slow(read):
    assert not_ok(read(log(sizes=SIZES[:2]), "--link-peak", "250GB/s")) == {"link": "conditional"}
    sockets = log(sizes=SIZES[:2], link_gbps=1).replace("#\n", "h:1:1 [0] NCCL INFO 0 -> 1 via NET/Socket/0\n", 1)
    assert re.search("fault .*TCP sockets", told(read(sockets, "--link-peak", "250GB/s"), "link"))


def as_json(wrong=0.0):
    results = []
    for size in SIZES:
        time_us, algbw, busbw = (round(each, 6) for each in figures("all_reduce", 8, size, 200))
        half = {"time": time_us, "alg_bw": algbw, "bus_bw": busbw, "nwrong": wrong}
        row = {"size": size, "count": size // 4, "type": "float", "redop": "sum", "root": "    -1"}
        results.append(row | {"out_of_place": half, "in_place": half})
    devices = [{"rank": rank, "group": 0, "hostname": f"h{rank}"} for rank in (0, 4)]
    config = {"nthreads": 1, "ngpus": 4, "maximum_bytes": SIZES[-1], "validation": 1, "devices": devices}
    return json.dumps(
        {"args": ["./all_reduce_perf"], "config": config, "results": results, "out_of_bounds": {"count": 0}}
    )


def test_the_json_of_newer_versions(read):
    whole = read(as_json())
    assert (whole["verdict"], whole["ranks"], whole["peak_busbw_gbps"]) == ("ok", 8, peak())
    assert not_ok(read(as_json(wrong=2.0))) == {"values": "fault"}


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("", "", "no nccl-tests output"),
        ("gpus,time\n1,2\n", "", "no nccl-tests output"),
        ('{"results": []}', "", "'config' is missing"),
        (as_json()[:-60], "", "line 1: not valid JSON"),
        (log().replace("199.84", "inf"), "", "line 21: 'inf' is not a time or a bandwidth"),
        (log(), "--link-peak 300", "with its unit"),
        (log(), "--link-peak 300gb/s", "with its unit"),
        (log(), "--link-peak 0GB/s", "with its unit"),
        (log(), "--min-efficiency 0.5", "give that too"),
        (log(), "--link-peak 3GB/s --min-efficiency nan", "not a share"),
        (log(), "--collective ring", "not one of all_reduce"),
        (log(), "--collective reduce", "says that it is of all_reduce"),
        (log(era=2020), "--collective broadcast", "not a row of broadcast"),
        (log(era=2018), "", "2019 or later"),
        (log().replace(" time ", " cputime "), "", "without -C"),
        (without(log(), "busbw"), "", "line 14: this row has no header"),
    ],
    ids=range(16),
)
def test_what_cannot_be_read_is_refused_with_the_cause(run, text, flags, message):
    result = run(text, *flags.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_no_damage_ends_in_a_traceback(run):
    rng = random.Random(1)
    for _ in range(30):
        pieces = re.split(r"([\s,]+)", rng.choice([log(), log("gather", era=2020), as_json()]))
        for _ in range(rng.randint(1, 12)):
            pieces[rng.randrange(len(pieces))] = rng.choice(["", "0", "0.00", "\n", "9" * 17, "N/A", "0e+999", "-1"])
        assert run("".join(pieces), "--link-peak", "1GB/s", *rng.choice([[], ["--json"]])).exit_code in (0, 1, 2)
