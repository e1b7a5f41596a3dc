import pytest
from hypothesis import given
from hypothesis import strategies as st

from warmline.api.duration import format_duration, parse_duration_s


@pytest.mark.parametrize(
    ("text", "seconds"), [("250us", 0.00025), ("200ms", 0.2), ("1.6s", 1.6), ("4m10s", 250), ("1h1m1s", 3661)]
)
def test_parse(text, seconds):
    assert parse_duration_s(text) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["", "200", "1d", "-1s", "1 s", "1s\n", "1e3s", "1s1s1s1s", 200, None])
def test_a_malformed_duration_is_refused_with_examples(text):
    with pytest.raises(ValueError, match="such as 200ms"):
        parse_duration_s(text)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-1, "0s"), (0.003125, "3.12ms"), (0.9996, "1s"), (14.26, "14.3s"), (59.96, "1m"), (250, "4m10s"), (3600, "1h")],
)
def test_format(seconds, text):
    assert format_duration(seconds) == text


@given(st.floats(0, 30 * 86_400))
def test_what_is_formatted_can_be_parsed(seconds):
    assert parse_duration_s(format_duration(seconds)) == pytest.approx(seconds, rel=0.01, abs=1e-6)
