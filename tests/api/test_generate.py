from pathlib import Path

import pytest
import yaml

from warmline import __version__
from warmline.api import generate
from warmline.api.base import ApiModel
from warmline.api.crd import BUDGET, POLICY, resource_schema
from warmline.api.schema import structural_schema

ROOT = Path(__file__).parents[2]
PATHS = list(generate.generated_files())


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    (tmp_path / generate.CHART_CRD_PATH.parent).mkdir(parents=True)
    monkeypatch.chdir(tmp_path)


def test_the_committed_files_match_the_models(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert generate.main(["--check"]) == 0


@pytest.mark.parametrize("path", PATHS, ids=str)
def test_check_names_the_file_that_drifted_and_leaves_it_alone(checkout, capsys, path):
    generate.main([])
    path.write_text("edited")

    assert generate.main(["--check"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith(str(path))
    assert "run `python -m warmline.api.generate`" in line
    assert path.read_text() == "edited"

    assert generate.main([]) == 0
    assert generate.main(["--check"]) == 0


def test_check_fails_on_missing_files(checkout):
    assert generate.main(["--check"]) == 1


def test_nothing_is_written_outside_a_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        generate.main([])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("resource", "column"),
    [pytest.param(each, column, id=column.path) for each in (POLICY, BUDGET) for column in each.columns],
)
def test_a_column_shows_a_field_of_its_type(resource, column):
    # The API server checks neither, and prints an empty cell.
    node = resource_schema(resource)
    node["properties"]["metadata"] = {"properties": {"creationTimestamp": {"type": "date"}}}
    for name in column.path.split(".")[1:]:
        node = node["properties"][name]
    assert node["type"] == column.type


def test_a_field_may_share_its_name_with_a_schema_keyword():
    class Book(ApiModel):
        title: str | None = None

    assert structural_schema(Book) == {"type": "object", "properties": {"title": {"type": "string"}}}


def test_a_field_with_two_types_is_refused():
    class Loose(ApiModel):
        size: int | str

    with pytest.raises(TypeError, match="Size"):
        structural_schema(Loose)


def test_the_chart_runs_this_version():
    assert yaml.safe_load((ROOT / "charts/warmline/Chart.yaml").read_text())["appVersion"] == __version__
