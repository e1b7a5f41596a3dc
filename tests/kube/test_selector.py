import pytest

from warmline.kube.selector import parse_selector

LABELS = {"app": "detector", "app.kubernetes.io/part-of": "vision", "empty": ""}


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("app=detector", True),
        ("app=detector-v2", False),
        ("app==detector,app.kubernetes.io/part-of=vision", True),
        ("app=detector,tier=gpu", False),
        ("app!=detector", False),
        ("tier!=gpu", True),
        ("app in (a,detector),empty=", True),
        ("app notin (a, detector)", False),
        ("tier notin (gpu)", True),
        ("app,!tier", True),
        ("!app", False),
    ],
)
def test_it_matches_as_kubernetes_does(text, matches):
    assert parse_selector(text).matches(LABELS) is matches


@pytest.mark.parametrize("text", ["", " ", "app=a,", "<none>", "app in (a"])
def test_an_empty_or_broken_selector_is_refused(text):
    with pytest.raises(ValueError, match="not a label requirement"):
        parse_selector(text)
