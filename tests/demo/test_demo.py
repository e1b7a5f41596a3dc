import io
import math
from dataclasses import replace

import pytest
from rich.console import Console

from e2e.demo import __main__ as demo
from e2e.demo import scenario
from e2e.demo.chart import Bar, bar_chart
from e2e.demo.picture import picture, save_picture
from e2e.demo.summary import summary
from e2e.demo.views import dashboard, open_view
from e2e.demo.watch import Journal, Moment, Note
from e2e.testbed import bed
from e2e.testbed.load import Request

SCALED = Note(
    "Demand",
    "Scaled 1 -> 3: 40 req/s at 20 per replica needs 2.0 replicas, plus [0.6] of headroom for a 13s cold start",
)
STEADY = Note("Steady", "Holding 3")
MOMENT = Moment(elapsed_s=65, rate=40, replicas=3, ready_replicas=1, latency_s=0.45, decision=SCALED, notes=(SCALED,))


def event(uid, note):
    return {"metadata": {"uid": uid}, "type": "Normal", "reason": note.reason, "message": note.message}


def test_each_event_is_told_once_even_when_two_read_the_same():
    journal = Journal()
    assert journal.news([event("a", SCALED)], SCALED) == (SCALED,)
    assert journal.news([event("a", SCALED)], SCALED) == ()
    assert journal.news([event("a", SCALED), event("b", SCALED)], SCALED) == (SCALED,)


def test_a_reason_for_holding_is_told_once_between_scalings():
    journal, delayed = Journal(), Note("ScaleDownDelayed", "Holding 3 for now")
    assert [journal.news([], hold) for hold in (STEADY, delayed, STEADY)] == [(STEADY,), (delayed,), ()]
    assert journal.news([event("a", SCALED)], STEADY) == (SCALED, STEADY)


def test_a_chart_keeps_spikes_fills_gaps_and_clips_at_its_top():
    bars = [Bar(0, 1, ""), Bar(0.5, 3, ""), Bar(0.9, 1, ""), Bar(2, 0, ""), Bar(3, math.inf, "")]
    assert [row.plain for row in bar_chart(bars, span_s=10, top=4, width=10, height=2)] == ["▄▄ █", "██ █"]


def test_a_bar_past_the_end_stays_inside_the_chart():
    assert [row.plain for row in bar_chart([Bar(11, 1, "")], span_s=10, top=1, width=3, height=1)] == ["  █"]


def test_a_pipe_gets_plain_lines_every_ten_seconds_and_each_note():
    console = Console(file=io.StringIO(), force_terminal=False, width=40)
    moments = [
        MOMENT,
        replace(MOMENT, elapsed_s=69, notes=()),
        replace(MOMENT, elapsed_s=70, latency_s=math.inf, notes=()),
    ]
    with open_view(console) as show:
        for count in (1, 2, 3):
            show(moments[:count])
    assert console.file.getvalue().splitlines() == [
        "1:05  rising       load  40 req/s  p99   450 ms  replicas 1 ready, 2 starting",
        f"1:05  > Demand: {SCALED.message}",
        "1:10  rising       load  40 req/s  p99  failing  replicas 1 ready, 2 starting",
    ]


@pytest.mark.parametrize("decision", [None, SCALED, Note("Steady", "long " * 200)])
def test_the_dashboard_keeps_its_size_in_a_small_terminal(decision):
    console = Console(file=io.StringIO(), force_terminal=False, width=80, height=24)
    console.print(dashboard([replace(MOMENT, decision=decision)], console))
    text = console.file.getvalue()
    assert len(text.splitlines()) == 17
    assert all(figure in text for figure in ("40 req/s", "1 ready, 2 starting", "450 ms", "1:05 of"))


def test_the_summary_counts_failures_as_misses_and_starting_pods_as_cost():
    moments = [
        replace(MOMENT, elapsed_s=0, replicas=1, notes=()),
        replace(MOMENT, elapsed_s=60, replicas=3),
        replace(MOMENT, elapsed_s=120, replicas=2, notes=(SCALED, STEADY)),
    ]
    requests = [Request(0, 0.2, True)] * 98 + [Request(0, 0.7, True), Request(0, 0.1, False)]
    assert summary(moments, requests).splitlines() == [
        "Requests  100 sent, 1 failed, p99 700 ms at the client",
        "SLO       missed: 98.00% within 600 ms, for a target of 99%",
        "Replicas  1 -> 3 -> 2, in 2 steps",
        "Cost      4.0 replica-minutes, against 6.0 with 3 kept throughout",
    ]
    assert "met: 99.00%" in summary(moments, [requests[0], *requests[:99]])


def test_the_last_phase_lasts_past_the_end():
    assert scenario.phase_at(scenario.DURATION_S + 1) == scenario.PHASES[-1]


def test_a_machine_that_can_run_no_cluster_is_told_why(monkeypatch, capsys):
    monkeypatch.setattr(bed, "why_no_cluster", lambda: "it needs root")
    assert demo.main() == 1
    assert capsys.readouterr().err == "Cannot start a cluster: it needs root\n"


def test_the_picture_shows_latency_in_milliseconds_and_marks_failures(tmp_path):
    latencies_s = {0: None, 1: 0.45, 2: math.inf}
    moments = [replace(MOMENT, elapsed_s=at_s, latency_s=latency_s) for at_s, latency_s in latencies_s.items()]
    measured, slo, failed = picture(moments).axes[-1].lines
    assert (measured.get_ydata()[1], slo.get_ydata()[0], list(failed.get_xdata())) == (450, 600, [2])
    save_picture(moments, tmp_path / "run.svg")
    assert "requests failed" in (tmp_path / "run.svg").read_text()
