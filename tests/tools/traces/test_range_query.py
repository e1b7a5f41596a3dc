import json

import pytest


def series(values, first=0, **labels):
    pairs = [[1738367940.5 + 15 * at, str(value)] for at, value in enumerate(values, first) if value is not None]
    return {"metric": labels, "values": pairs}


def answer(*result, kind="matrix"):
    return json.dumps({"status": "success", "data": {"resultType": kind, "result": result}}, indent=1)


def test_a_series_without_a_name_is_a_rate(steps):
    assert steps(answer(series([1, 2.5]))) == ([0, 15, 30], [1, 2.5])


def test_a_counter_is_known_by_its_name(steps):
    assert steps(answer(series([30, 60, 15], __name__="nv_inference_request_success"))) == ([0, 15, 30], [2, 1])


def test_pods_that_come_and_go_add_up(steps, refusal):
    pods = answer(series([1, 1, 1], pod="a"), series([10, 10], first=2, pod="b"))
    assert "--sum" in refusal(pods)
    assert steps(pods, sum_series=True) == ([0, 15, 30, 45, 60], [1, 1, 11, 10])


def test_a_time_that_no_series_covers_is_a_gap(refusal):
    assert "gap 30s after the start" in refusal(answer(series([1, 1]), series([1, 1], first=4)), sum_series=True)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (answer(series([1, 1, None, 1, 1])), "series 1, sample 3: there is a gap"),
        (answer(series([1, "NaN", 1])), "series 1, sample 2: there is a gap"),
        (answer(series([1, "+Inf"])), "sample 2"),
        (answer(series([1, 2], __name__="load")), "--values"),
        (answer(), "matched no series"),
        (answer({"metric": {}}), 'no "values"'),
        (answer({"value": [1, "1"]}, kind="vector"), "query_range"),
        ('{"status": "error", "errorType": "bad_data", "error": "parse error"}', "failed with 'parse error'"),
    ],
)
def test_an_unusable_answer_is_refused_with_its_cause(refusal, content, said):
    assert said in refusal(content)
