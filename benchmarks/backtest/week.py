"""Times `warmline backtest` on a made-up week with a rollout, and rewrites its tables in docs/reference/results.md."""

import argparse
import json
import os
import resource
import tempfile
import time
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.backtest.chat import ENGINE, OBJECTIVES, Chat
from benchmarks.backtest.command import backtest
from benchmarks.backtest.story import STEP_S, Rollout, Story
from benchmarks.pages import hardware, markdown_table, write_tables
from e2e.testbed.backfill import backfill
from e2e.testbed.prometheus import Prometheus
from e2e.testbed.served import Served, line
from warmline.sim.replay import Scenario, replay
from warmline.sim.server import ClusterModel, ServerModel
from warmline.sim.trace import RateTrace
from warmline.sim.warmline_contestant import Warmline
from warmline.tools.plan.policy import policy_for, slo_of

ALPHA_S, BETA_S, MAX_BATCH, SLO_S, COLD_START_S = 0.0125, 0.2, 16, 0.8, 240
_DAYS, _DAY_S = 7, 86_400


class Truth(NamedTuple):
    end_s: int
    requests: int
    ran_gpu_hours: float
    ran_attainment: float
    gpu_hours: float
    attainment: float


def week() -> Story:
    """Daily waves with a quiet weekend and wandering noise, on five pods at night and eight by day.

    On the fourth morning a model that is 1.3 times slower is rolled out.
    """
    days = np.arange(0, _DAYS * _DAY_S, STEP_S) / _DAY_S
    noise = np.convolve(np.random.default_rng(0).normal(size=len(days)), np.ones(30) / np.sqrt(30), "same")
    rates = (15 + 95 * np.sin(np.pi * days) ** 4 * np.where(days < 5, 1, 0.5)) * np.exp(0.08 * noise)
    counts = np.where(np.abs(days % 1 - 0.5) < 0.25, 8, 5)
    pod = Served(batch_s=line(ALPHA_S, BETA_S), max_batch=MAX_BATCH)
    return Story("shop", rates.tolist(), counts.tolist(), pod, COLD_START_S, rollout=Rollout(80 * 60, 1.3))


def _triton(folder: Path, end_s: int) -> Truth:
    """Warmline's truth is a replay with the true speed, rates and cold start."""
    story = week()
    backfill(folder, chain(story.series(end_s), story.kube_state(end_s)))
    trace = RateTrace(STEP_S * np.arange(len(story.rates) + 1.0), np.array(story.rates))
    server, most = ServerModel(ALPHA_S, BETA_S, MAX_BATCH, timeout_s=30), 4 * max(story.counts)
    policy = policy_for("detector", slo_of(99, SLO_S), min_warm_replicas=1, max_replicas=most)
    scenario = Scenario(
        trace,
        server,
        ClusterModel(COLD_START_S),
        SLO_S,
        story.counts[0],
        max_replicas=most,
        changes=(story.rollout.change(COLD_START_S),),
    )
    result = replay(scenario, Warmline(policy.spec))
    return Truth(end_s, result.requests, story.gpu_hours, story.attainment(SLO_S), result.gpu_hours, result.attainment)


def _vllm(folder: Path, end_s: int) -> Truth:
    """The same week at an eighth of the rate, with prompts that are longer by day."""
    story = week()
    prompts = 800 - 200 * np.cos(2 * np.pi * STEP_S * np.arange(len(story.rates)) / _DAY_S)
    chat = Chat("shop", [rate / 8 for rate in story.rates], story.counts, prompts.tolist(), rollout=story.rollout)
    backfill(folder, chain(chat.series(end_s), story.kube_state(end_s)))
    result = chat.under_warmline(COLD_START_S)
    return Truth(end_s, result.requests, story.gpu_hours, chat.attainment, result.gpu_hours, result.attainment)


def _cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _backtest(url: str, end_s: int, *flags: str) -> tuple[dict[str, Any], list[str]]:
    wall_s, cpu_s = time.monotonic(), _cpu_s()
    figures = backtest(url, "shop", "detector", end_s, "--since=7d", "--price=2.5", *flags)
    times = [f"{time.monotonic() - wall_s:.0f} s", f"{_cpu_s() - cpu_s:.0f} s", f"{os.getloadavg()[0]:.1f}"]
    return figures, times


def _row(name: str, figures: dict[str, Any], times: list[str]) -> list[str]:
    def span(key: str, form: str) -> str:
        return " to ".join(dict.fromkeys(format(each, form) for each in sorted(end[key] for end in figures["replays"])))

    recorded, trust = figures["recorded"], figures["trust"]
    least, most = recorded["attainment_range"]
    ran = f"{recorded['gpu_hours']:,.0f}, " + " to ".join(dict.fromkeys((f"{least:.2%}", f"{most:.2%}")))
    errors = f"{trust['verdict']}: {trust['latency_error']:.1%}, {trust['busiest_latency_error']:.1%}"
    return [name, ran, f"{span('gpu_hours', ',.0f')}, {span('attainment', '.2%')}", errors, *times]


def run(folder: Path, server_type: str) -> None:
    if not (known := folder / "truth.json").exists():
        make = _triton if server_type == "triton" else _vllm
        known.write_text(json.dumps(make(folder, int(time.time()) // 60 * 60)))
    truth = Truth(*json.loads(known.read_text()))
    ran = f"{truth.ran_gpu_hours:,.0f}, {truth.ran_attainment:.2%}"
    rows = [["The truth", ran, f"{truth.gpu_hours:,.0f}, {truth.attainment:.2%}", "", "", "", ""]]
    (config := folder / "config.pbtxt").write_text(f"max_batch_size: {MAX_BATCH} dynamic_batching {{}}")
    slo, narrower, value = [f"--slo={SLO_S}s"], "--model-config", str(config)
    if server_type == "vllm":
        slo = [f"--ttft={OBJECTIVES.first_token_s}s", f"--tpot={OBJECTIVES.per_output_token_s}s"]
        narrower, value = "--max-num-seqs", str(ENGINE.max_running)
    runs = {"History alone": f"--report={folder / 'backtest.html'}", f"With `{narrower}`": f"{narrower}={value}"}
    with Prometheus(folder) as prometheus:
        for name, flag in runs.items():
            rows.append(_row(name, *_backtest(prometheus.url, truth.end_s, *slo, flag)))
            print(rows[-1], flush=True)
    header = [
        "",
        "What ran: GPU-hours, attainment",
        "Warmline, simulated",
        "Trust: errors",
        "Wall",
        "CPU",
        "Load average",
    ]
    table = f"{markdown_table(header, rows)}\n\nThat is {truth.requests / 1e6:.0f} million requests, on {hardware()}."
    print(table)
    write_tables("backtest", {server_type: table})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the history and the page, to be used again")
    parser.add_argument("--server-type", choices=["triton", "vllm"], help="only this one's week")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for each in [given.server_type] if given.server_type else ["triton", "vllm"]:
            run((given.keep or Path(scratch)) / each, each)
