"""A plan's text and page."""

import math
import re
from xml.etree import ElementTree

from warmline.cli.answer import as_text
from warmline.tools.report.answer import Answer, Chart, Section, Series
from warmline.tools.report.page import as_html

NAME = "_<script>$x^{$ \x1b[2J\u6a21&"


def test_a_name_stays_text_wherever_it_is_shown():
    lines = Chart(NAME, NAME, NAME, [Series(NAME, [1, 2], [1, 2])], [(NAME, 1)], [(NAME, 1)])
    bars = Chart(NAME, NAME, NAME, [Series(NAME, [NAME], [1], "bars")])
    section = Section(NAME, [NAME], [(NAME, NAME)], [[NAME, NAME], [NAME, NAME]], NAME, [lines, bars])
    answer = Answer(NAME, [section], notes=[NAME])
    page = as_html(answer)
    assert "<script" not in page
    assert "\x1b" not in as_text(answer)
    texts = ["".join(ElementTree.fromstring(svg).itertext()) for svg in re.findall(r"<svg.*?</svg>", page, re.S)]
    assert [text.count("_<script>$x^{$") for text in texts] == [6, 3]


def test_a_name_forges_no_line_of_the_text():
    name = "a\nForged"
    section = Section(name, [name], [("Model", name)], [["Model"], [name]])
    assert not re.search(r"^ *Forged", as_text(Answer(name, [section], notes=[name])), re.M)


def test_charts_take_missing_figures_and_long_series_and_the_page_needs_nothing_else():
    charts = [
        Chart("log", "x", "y", [Series("a", [1, 2], [math.inf, math.nan])], y_is_time=True, log_y=True),
        Chart("bars", "x", "y", [Series("a", ["p", "q"], [math.nan, 0], "bars"), Series("b", ["q"], [0], "bars")]),
        Chart("long", "x", "y", [Series("a", range(100_000), [at % 97 for at in range(100_000)], "steps")]),
    ]
    page = as_html(Answer("A plan.", [Section("Charts", charts=charts)]))
    assert (page.count("<svg"), len(page) < 300_000) == (3, True)
    assert not re.search(r'(src|href)="(?!#)', page)
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
