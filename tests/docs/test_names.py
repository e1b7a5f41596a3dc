"""Names in the manual's prose follow the code."""

import re

import yaml

from tests.docs.pages import PAGES, ROOT, code_spans


def schema_paths(schema):
    for name, inner in schema.get("items", schema).get("properties", {}).items():
        yield name
        yield from (f"{name}.{path}" for path in schema_paths(inner))


def value_paths(values):
    for name, inner in values.items():
        yield name
        yield from (f"{name}.{path}" for path in value_paths(inner if isinstance(inner, dict) else {}))


def test_each_field_and_chart_value_that_is_named_exists():
    known = set(value_paths(yaml.safe_load((ROOT / "charts/warmline/values.yaml").read_text())))
    documents = (each for path in ROOT.glob("crds/*.yaml") for each in yaml.safe_load_all(path.read_text()))
    for crd in (each for each in documents if each and each["kind"] == "CustomResourceDefinition"):
        fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
        # Other kinds have a `spec` too, so the manual's own fields are told by their next part.
        known |= {*schema_paths(fields["spec"]), *schema_paths({"properties": {"status": fields["status"]}})}
    parents = {path.partition(".")[0] for path in known if "." in path}
    named = {
        (page.name, name)
        for page in PAGES
        for name in (span.removeprefix("spec.") for span in code_spans(page))
        if re.fullmatch(r"\w+(\.\w+)+", name) and name.partition(".")[0] in parents
    }
    assert ("settings.md", "prometheus.url") in named
    assert {each for each in named if each[1] not in known and not each[1].endswith((".json", ".yaml"))} == set()


def test_each_reason_of_a_condition_is_in_the_manual():
    source = "".join(path.read_text() for path in (ROOT / "operator/warmline").rglob("*.py"))
    reasons = set(re.findall(r'Finding\(\s*"(?:True|False|Unknown)",\s*"(\w+)"', source))
    assert reasons
    pages = [ROOT / "docs/reference/conditions.md", ROOT / "docs/budgets.md"]
    assert reasons - {span for page in pages for span in code_spans(page)} == set()
