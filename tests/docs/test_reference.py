"""The generated pages."""

import re

import pytest

from scripts.reference.__main__ import main, pages
from scripts.reference.api import api_page
from scripts.reference.markdown import from_plain
from tests.interface.names import present_names
from warmline.api.crd import BUDGET, POLICY


def test_the_committed_pages_match_the_code():
    assert main(["--check"]) == 0


def test_check_names_the_page_that_is_out_of_date_and_leaves_it_alone(tmp_path, capsys):
    main([], tmp_path)
    (tmp_path / "metrics.md").write_text("edited")

    assert main(["--check"], tmp_path) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith(str(tmp_path / "metrics.md"))
    assert (tmp_path / "metrics.md").read_text() == "edited"


@pytest.mark.parametrize(("resource", "heading"), [(POLICY, "specslo"), (BUDGET, "spectenants")])
def test_the_api_page_links_to_each_of_its_sections(resource, heading):
    text = api_page(resource)
    headings = {heading.replace(".", "").lower() for heading in re.findall(r"^### (.+)$", text, re.MULTILINE)}
    assert heading in headings
    assert set(re.findall(r"\]\(#(\w+)\)", text)) == headings


def test_each_command_has_a_section_with_its_flags():
    page = pages()["commands.md"]
    sections = dict(section.split("\n", 1) for section in page.split("\n## "))
    flags = [name.removeprefix("flag ").rsplit(" ", 1) for name in present_names() if name.startswith("flag warmline ")]
    assert [each for each in flags if each[1] not in sections.get(each[0], "")] == [["warmline", "--version"]]
    variables = {name.split()[1] for name in present_names() if name.startswith("variable ")}
    assert variables == set(re.findall(r"WARMLINE_\w+", page))


def test_a_chart_value_has_its_default_and_its_comment_without_the_example():
    page = pages()["settings.md"]
    assert "| `prometheus.timeout` | `10s` | The longest that one query may take" in page
    assert "| `networkPolicy.apiServer.ports` | `[443, 6443]` |  |" in page
    assert "nginx_ingress" not in page


def test_plain_text_stays_text_and_a_page_becomes_a_link():
    assert from_plain("a_* <b> `[c]` docs/zero.md#d") == r"a_\* \<b> `[c]` [zero.md](../zero.md#d)"
