"""An answer's text and page."""

import math
import re

import pytest

from warmline.tools.report.answer import Answer, Chart, Section, Series
from warmline.tools.report.page import as_html
from warmline.tools.report.text import as_text

NAME = '"[red]:smile:<script>$x^{$ \x1b[2J\u6a21&'


def test_a_name_stays_text_wherever_it_is_shown():
    lines = Chart(NAME, NAME, f"{NAME} each", [Series(NAME, [1, 2], [1, 2])], [(NAME, 1)], [(NAME, 1)])
    section = Section(NAME, [NAME], [(NAME, NAME)], [[NAME, NAME], [NAME, NAME]], NAME, [lines])
    answer = Answer(NAME, [section], notes=[NAME], cost=NAME, title=NAME, aside=NAME[:-1])
    page = as_html(answer)
    assert "<script" not in page
    assert "\x1b" not in as_text(answer)
    assert '"[red]' not in page
    assert as_text(answer).count('"[red]:smile:<script>') == 12
    assert [each.count("&lt;script&gt;") for each in re.findall(r"<figure.*?</figure>", page, re.S)] == [8]


def test_a_name_forges_no_line_of_the_text():
    name = "a\nForged"
    section = Section(name, [name], [("Model", name)], [["Model"], [name]])
    assert not re.search(r"^ *Forged", as_text(Answer(name, [section], notes=[name])), re.M)


def test_charts_take_missing_figures_and_long_series_and_the_page_needs_nothing_else():
    charts = [
        Chart("log", "x", "y", [Series("a", [1, 2, 3, 4], [math.inf, math.nan, 0, 0])], y_is_time=True, log_y=True),
        Chart("long", "x", "y", [Series("a", range(100_000), [at % 97 for at in range(100_000)], "steps")]),
    ]
    page = as_html(Answer("A plan.", [Section("Charts", charts=charts)]))
    assert (page.count("<figure"), len(page) < 300_000) == (2, True)
    assert not re.search(r'(src|href)="(?!#)', page)
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))


def test_both_forms_lead_with_the_answer_and_its_cost():
    answer = Answer("Run 3.", [Section("Why", ["Give --max-batch."])], notes=["A note."], cost="It costs 5 an hour.")
    assert as_text(answer) == "Run 3.\nIt costs 5 an hour.\n\nWhy\n  Give --max-batch.\n\nA note."
    page = as_html(answer)
    assert page.index("<h1>Run 3.") < page.index("It costs 5") < page.index("Give <code>--max-batch</code>.")


def test_sentences_wrap_but_code_figures_and_long_words_do_not():
    code, word = "key: " + "value " * 30 + "end", "/path" * 30
    sections = [
        Section("Words", ["word " * 50], [("Name", "word " * 50)]),
        Section("Whole", [word], table=[["a" * 60, "1" * 60]], code=code),
    ]
    wrapped, whole = as_text(Answer("", sections)).split("\n\nWhole\n")
    assert (max(map(len, wrapped.splitlines())) <= 100, wrapped.count("word")) == (True, 100)
    assert whole.split("\n\n") == [f"  {'a' * 60}  {'1' * 60}", f"  {word}", code]


def test_only_a_terminal_gets_styles(monkeypatch):
    for name, value in {"FORCE_COLOR": "1", "COLUMNS": "20", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    answer = Answer("A headline of over twenty letters.")
    assert as_text(answer) == answer.headline
    assert as_text(answer, is_terminal=True).startswith("\x1b[1m")


@pytest.mark.parametrize(
    "series",
    [
        [Series("a", [1], [2])],
        [Series("a", [1, 2], [2, math.nan]), Series("b", [1], [3], "points")],
    ],
)
def test_a_chart_of_one_point_is_left_out_with_its_heading(series):
    page = as_html(Answer("A plan.", [Section("Lonely", charts=[Chart("One", "x", "y", series)])]))
    assert ("<figure" in page, "Lonely" in page) == (False, False)


def test_each_rollout_is_marked_at_both_widths_and_named_once():
    chart = Chart("Load", "Hours", "y", [Series("a", [0, 9], [1, 2])], marks=[("Rollout", at) for at in (2, 5, 7)])
    page = as_html(Answer("A week.", [Section("Over time", charts=[chart])]))
    assert [svg.count("stroke-dasharray") for svg in re.findall(r"<svg.*?</svg>", page, re.S)] == [3, 3]
    assert page.count("Rollout") == 1


@pytest.mark.parametrize("width", [40, 70, 100])
def test_a_command_in_backticks_is_never_split_between_lines(width):
    command = "`kubectl describe pods -n shop -l 'app=detector,tier=gpu'`"
    fix = f"wait if they are starting, which can take some minutes; otherwise see {command}, and then their events"
    text = as_text(Answer("", [Section("Pods", [fix], [("To do", fix)])]), width)
    assert text.count(command) == 2
    assert fix not in text
