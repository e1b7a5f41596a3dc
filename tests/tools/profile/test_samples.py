"""Files that other people wrote. The figures are read from the files by eye."""

from pathlib import Path

import pytest

SAMPLES = (Path(__file__).parents[3] / "../shared/samples").resolve()
PROFILES, CONFIGS = SAMPLES / "profiles", SAMPLES / "triton-config"

pytestmark = pytest.mark.skipif(not PROFILES.is_dir(), reason="the public samples are not in ../shared/samples")


def test_every_file_loads_or_says_what_it_lacks(profile):
    paths = [*PROFILES.iterdir(), *CONFIGS.iterdir()]
    assert len(paths) >= 7
    for path in paths:
        result = profile.run(path, "--json")
        if result.exit_code:
            assert result.exit_code == 2
            assert str(path) in result.stderr
            assert "lacks" in result.stderr or "--where" in result.stderr
        else:
            assert profile.text("stored.json", stored_json=result.stdout) == profile.text(path)


def test_yolo_is_a_line_and_vgg_is_not(profile):
    yolo, vgg = (profile.json(PROFILES / f"nexus_titanx_{name}.txt") for name in ("yolo9000", "vgg16"))
    assert yolo["alpha_s"] == pytest.approx((0.467635 - 0.0216757) / 23, rel=0.01)
    assert (yolo["uses_table"], yolo["preprocess_s"], yolo["postprocess_s"]) == (False, 0.00948056, 0.0474951)
    assert (vgg["uses_table"], len(vgg["table"]), vgg["table"][1]["latency_s"]) == (True, 174, 0.014499)


def test_inception_ran_one_request_at_a_time(profile):
    found = profile.json(PROFILES / "perf_analyzer_inception.csv")
    assert [(point["batch_size"], point["latency_s"]) for point in found["table"]] == [
        (1, pytest.approx((12006 + 11968 + 11982 + 11553) / 4e6))
    ]
    assert [each["stages"]["queue_s"] for each in found["breakdowns"]] == [0.000064, 0.009151, 0.021673, 0.033669]
    assert "Only batch size 1" in found["notes"][-1]


@pytest.mark.parametrize(("model", "items_per_s"), [("gemma3", 0.65), ("mistral", 0.375), ("meta-llama", 0.333)])
def test_each_merged_run_can_be_chosen(profile, model, items_per_s):
    path = PROFILES / "perf_analyzer_merged_runs.csv"
    assert f"--where model={model}" in profile.refusal(path)
    found = profile.json(path, "--where", f"model={model}")
    assert (found["model"], 1 / found["alpha_s"]) == (model, pytest.approx(items_per_s, rel=0.03))


def test_splitwise_has_twelve_layouts_and_fifteen_failed_runs(profile):
    layouts = profile.json(PROFILES / "splitwise_perf_model.csv")["layouts"]
    assert (len(layouts), sum(len(layout["prefill"]) for layout in layouts)) == (12, 1260 - 15)


def test_the_configurations_give_their_settings(profile):
    bert = profile.text(CONFIGS / "bert_base_trt_gpu.pbtxt")
    assert "batches of up to 4, preferring 4, 2 instances, queue delay 200ms" in bert
    llava = profile.text(CONFIGS / "tensorrt_llm_llava.pbtxt")
    assert all(words in llava for words in ("batches by tokens", "decoupled", "lacks timings"))
