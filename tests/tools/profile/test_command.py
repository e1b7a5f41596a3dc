import json
from pathlib import Path

import pytest

TABLE = "batch,latency_ms\n1,53.125\n4,62.5\n16,100"
CONFIG = 'name: "net" max_batch_size: 64 dynamic_batching { max_queue_delay_microseconds: 1234 }'
TOKENS = Path(__file__).parent / "stored/tokens-1.json"


def test_the_stored_file_is_what_json_prints_and_reads_back_the_same(profile):
    text = profile.text("t.csv", "c.pbtxt", "--save-profile", "p.json", t_csv=TABLE, c_pbtxt=CONFIG)
    assert "Times from there to 64 are extrapolated" in text
    assert Path("p.json").read_text() == profile.run("t.csv", "--model-config", "c.pbtxt", "--json").stdout
    assert profile.text("p.json") == text


def test_flags_come_before_the_config_and_a_patch_is_alone_on_stdout(profile):
    result = profile.run("t.csv", "c.pbtxt", "--instances", 2, "--patch", t_csv=TABLE, c_pbtxt=CONFIG)
    # 3.125ms and 50ms, at 85% of the table's throughput.
    line = {"alpha": "3.676471ms", "beta": "58.823529ms"}
    settings = {"maxBatchSize": 64, "instances": 2, "maxQueueDelay": "1.234ms"}
    assert json.loads(result.stdout) == {"spec": {"profile": line | settings}}
    assert "extrapolated" in result.stderr
    assert "leaves out the time between batches" in result.stderr


def test_a_models_folder_alone_gives_a_patch_without_timings(profile):
    Path("net").mkdir()
    Path("net/config.pbtxt").write_text(CONFIG)
    assert set(json.loads(profile.text("net", "--patch"))["spec"]["profile"]) == {
        "maxBatchSize",
        "instances",
        "maxQueueDelay",
    }


def test_settings_of_another_model_are_pointed_out(profile):
    text = profile.text("t.csv", "c.pbtxt", "--model", "other", t_csv=TABLE, c_pbtxt=CONFIG)
    assert "timings are of 'other', and the settings of 'net'" in text


def test_names_stay_text(profile):
    assert "Model \\x1b[2J" in profile.text("t.csv", t_csv="model,batch,ms\n\x1b[2J,1,9")
    # As a name in another encoding reaches Python.
    Path("\udce9.csv").write_text(TABLE)
    assert profile.json("\udce9.csv", "--hardware", "\udce9")["alpha_s"] == 0.003125


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "give a SOURCE"),
        ("absent.csv", "cannot read absent.csv"),
        ("x" * 300, "cannot read"),
        ("localhost:8000", "write http://localhost:8000"),
        ("t.csv --json --patch", "not both"),
        ("t.csv --save-profile t.csv", "would be overwritten"),
        ("t.csv --max-batch 0", "--max-batch: must be from 1"),
        ("t.csv --max-queue-delay 5", "--max-queue-delay: '5' is not a duration"),
        ("t.csv --where model", "not COLUMN=VALUE"),
        ("t.csv --since 1h", "--since: this is for a workload"),
        ("t.csv -n shop", "--namespace: this is for a workload"),
        ("t.csv --step a", "--step: this is for a workload's history"),
        ("t.csv deployment/net", "the only source"),
        ("rollout/net --latency-unit ms", "--latency-unit: this is for a file"),
        ("runs/net.csv", "cannot read runs/net.csv"),
        ("deployment/net --latency-unit ms", "--latency-unit: this is for a file"),
        ("c.pbtxt --json", "lacks timings"),
        ("c.txt", "lacks timings; give it as --model-config"),
        ("t.csv c.pbtxt --model-config c.txt", "give one config.pbtxt"),
        (f"t.csv {TOKENS}", "cannot be joined"),
        (f"{TOKENS} --latency-unit ms", "is a stored profile; leave it out"),
        (f"{TOKENS} --patch", "--patch: this is for a profile of batches"),
        (f"{TOKENS} --model other", "choose among 'made-up'"),
    ],
    ids=lambda text: text[:24],
)
def test_what_makes_no_sense_is_refused(profile, words, message):
    assert message in profile.refusal(*words.split(), t_csv=TABLE, c_pbtxt=CONFIG, c_txt=CONFIG.replace(" m", "\nm"))


@pytest.mark.parametrize(("size", "is_said"), [(1, False), (16, True)])
def test_a_patch_from_one_size_says_that_smaller_batches_look_too_quick(profile, size, is_said):
    assert ("too hopeful" in profile.run("t.csv", "--patch", t_csv=f"batch,ms\n{size},32").stderr) is is_said
