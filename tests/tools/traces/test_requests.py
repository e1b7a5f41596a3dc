import pytest


@pytest.mark.parametrize(
    "content",
    [
        "time_s\n10\n10.25\n10.25\n14\n",
        "time_s\n14\n10,25\n10\n10,25\n",
        "1738367940000\n1738367940250\n1738367940250\n1738367944000\n",
        "timestamp\n2025-01-31 10:00:00\n2025-01-31 10:00:00.25\n2025-01-31 10:00:00.250\n2025-01-31 10:00:04\n",
        "TIME_MS,CONTEXTTOKENS,MODEL\n0,900,a\n250,12,a\n250,7,b\n4000,31,a\n",
        "".join(f'{{"time_s": "{time_s}", "input_length": 5, "ids": [1]}}\n' for time_s in (7, 3, 3.25, 3.25)),
    ],
)
def test_a_row_a_request_gives_sorted_arrivals_from_zero(read, content):
    assert read(content).arrivals_s.tolist() == [0, 0.25, 0.25, 4]


@pytest.mark.parametrize("content", ["time_s\n0\n60\n120\n", "time_s,tokens\n0,5\n60,9\n120,2\n"])
def test_evenly_spaced_rows_are_single_requests_only_if_the_user_says_so(read, refusal, content):
    assert "--values" in refusal(content)
    assert read(content, values="none").arrivals_s.tolist() == [0, 60, 120]


@pytest.mark.parametrize(
    ("last_line", "said"),
    [('{"time_s": 2', "line 4: not valid JSON"), ("[2]", "line 4: ['2'] is not"), ('{"a": 1}', "line 4: '' in")],
)
def test_a_bad_json_line_is_named(refusal, last_line, said):
    assert said in refusal('{"time_s": 0}\n\n{"time_s": 1}\n' + last_line)
