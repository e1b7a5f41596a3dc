import json
from pathlib import Path

import pytest

from warmline.api.duration import parse_duration_s
from warmline.errors import InputError
from warmline.tools.profile.engine import read_engine_profile
from warmline.tools.profile.fit import batch_times_s
from warmline.tools.profile.read import ReadOptions, read_profile

BATCH, TOKENS = (Path(__file__).parent / "stored" / name for name in ("batch-1.json", "tokens-1.json"))


@pytest.mark.parametrize("path", [BATCH, TOKENS])
def test_version_1_opens_and_is_written_back_the_same(profile, path):
    assert profile.json(path) == json.loads(path.read_text())


def test_version_1_keeps_its_meaning():
    assert batch_times_s(read_profile(BATCH), 3) == pytest.approx([0.05, 0.058, 0.066])
    timings = read_engine_profile(TOKENS).fitted()
    assert (timings.prefill.at(500), timings.decode.at(5)) == pytest.approx((0.07, 0.025))


def test_the_least_that_can_be_written_by_hand(profile):
    text = '{"format_version": 1.0, "source": "a data sheet", "alpha_s": 0, "beta_s": 1}'
    assert "Beta 1s for each batch" in profile.text("p.json", p_json=text)


def test_what_a_line_leaves_out_is_kept_and_shown(profile):
    inputs = {"spread": 0.5, "long_share": 0.1, "long_factor": 13, "padded": True}
    fields = json.loads(BATCH.read_text()) | {"gap_s": 0.02, "concurrent_slowdown": 0.6, "inputs": inputs}
    assert profile.json("p.json", p_json=json.dumps(fields)) == fields
    assert (
        "Gap 20ms between batches Slowdown 60% for each other running batch "
        "Inputs sizes vary by 50%; 10% are 13 times as large; padded to the largest in a batch"
    ) in profile.text("p.json", p_json=json.dumps(fields))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2, "new": 1', "format_version 2, and this Warmline reads up to 1"),
        ('"format_version": 1,', "", 'needs "format_version": 1'),
        ('"batch",', '"batches",', "line 6: kind is 'batches'; write batch or tokens"),
        ("0.003125", "-1", "line 8: alpha_s is -1, but should be greater than or equal to 0"),
        ("0.003125", '"3ms"', "line 8: alpha_s is '3ms', but should be a valid number"),
        ("0.003125", "NaN", "line 8: alpha_s is nan"),
        ("0.003125", "true", "line 8: alpha_s is True"),
        ("0.003125,", "0.003125", "line 9: not valid JSON"),
        ("{", "// mine\n{", "line 1: not valid JSON"),
        ('"alpha_s"', '"alpha"', "line 8: alpha is not a key of a profile"),
        ('"beta_s": 0.05,', "", "beta_s is missing"),
        ('"beta_s"', '"alpha_s"', "the key 'alpha_s' is there twice"),
        ("0.066", "0", "line 15: table[1].latency_s is 0"),
        ('"latency_s": 0.066, ', "", "line 15: table[1].latency_s is missing"),
        ('"batch_size": 3.0', '"batch_size": 30', "sorted by batch_size"),
        ('"instances": 2', '"instances": 0', "line 21: batching.instances is 0"),
        ('"none"', "[" * 100_000, "not a stored profile"),
    ],
    ids=lambda text: text[:20],
)
def test_a_fault_made_by_hand_is_named(profile, old, new, message):
    assert message in profile.refusal("p.json", p_json=BATCH.read_text().replace(old, new, 1))


def test_a_caller_that_needs_one_kind_is_not_given_the_other():
    with pytest.raises(InputError, match="lacks a language model's prefill"):
        read_engine_profile(BATCH)
    with pytest.raises(InputError, match="lacks the time of a batch"):
        read_profile(TOKENS, ReadOptions(kind="batch"))


def test_what_a_load_measured_is_stored_and_shown_and_a_patch_includes_the_gaps(profile):
    sustained = {"requests_per_s": 80.0, "is_limit": False, "steps": [{"offered_rps": 80.0, "served_rps": 79.5}]}
    fields = {"format_version": 1, "source": "made up", "alpha_s": 0.002, "beta_s": 0.01, "gap_s": 0.004}
    stored = json.dumps(fields | {"gap_share": 0.5, "under_load": True, "sustained": sustained})
    text = profile.text("p.json", "--save-profile", "again.json", p_json=stored)
    assert text.startswith("One replica sustained 80 req/s, and may sustain more.")
    assert "4ms + 50.0% of a batch's time between batches Offered req/s Served req/s 80 79.5" in text
    assert profile.text("again.json") == text
    # 3ms and 19ms, at 97% of the measured speed.
    patch = json.loads(profile.text("p.json", "--patch"))
    assert patch["spec"]["profile"] == {"alpha": "3.092784ms", "beta": "19.587629ms"}
    # No more than 97% of 80 req/s, as in a plan.
    line = json.loads(profile.text("p.json", "--patch", "--max-batch", 8))["spec"]["profile"]
    assert 8 / (8 * parse_duration_s(line["alpha"]) + parse_duration_s(line["beta"])) == pytest.approx(77.6)
