import gzip

import pytest

from warmline.errors import InputError
from warmline.tools.plan.pipeline.file import read_pipeline

PIPELINE = """formatVersion: 1
stages:
  - name: detect
    alpha: 2ms
    beta: 12ms
    maxBatchSize: 32
  - name: read_plate
    parent: detect
    fanOut: 0.3
    profile: plates.csv
    maxBatchSize: 4
    instances: 2
    gpusPerReplica: 0.5
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "plates.csv").write_text("batch_size,latency_ms\n1,13\n2,16\n4,22\n")
    return tmp_path / "pipeline.yaml"


@pytest.mark.parametrize(
    "saved",
    [
        PIPELINE.encode(),
        PIPELINE.replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(f"---\n{PIPELINE}---\n".encode("utf-8-sig")),
    ],
)
def test_it_reads_stages_with_their_profiles_beside_the_file(path, saved):
    path.write_bytes(saved)
    pipeline, _, profiles = read_pipeline(path)
    first, second = pipeline.stages
    assert (first.parent, first.server.batch_s(4), first.server.max_batch) == (None, 0.02, 32)
    assert (second.parent, second.fan_out, second.server.instances, second.server.gpus) == (0, 0.3, 2, 0.5)
    assert second.server.batch_s(3) == pytest.approx(0.019)
    assert profiles == [path.parent / "plates.csv"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("formatVersion: 1", "formatVersion: 2", "line 1: formatVersion: this Warmline reads 1, not 2"),
        ("formatVersion: 1", "", "add `formatVersion: 1`"),
        ("formatVersion: 1", "kind: Deployment", "a pipeline is one YAML document"),
        ("stages:", "stages: []\nothers:", "line 2: stages: list 1 to 16 stages"),
        ("alpha: 2ms", "alpha: 2", "line 4: stages.0.alpha: 2 is not a duration"),
        ("    beta: 12ms\n", "", "line 3: stages.0: give the stage's speed"),
        ("2ms\n    beta: 12ms", "0s\n    beta: 0s", "line 3: stages.0: alpha and beta must not both be zero"),
        ("    maxBatchSize: 32\n", "", "line 3: stages.0.maxBatchSize: must be set"),
        (
            "maxBatchSize: 32",
            "maxBatchSize: 32\n    fanOut: 2",
            "line 7: stages.0.fanOut: each request calls the first",
        ),
        ("read_plate", "Detect", "line 7: stages.1.name: an earlier stage's Deployment is 'detect' too"),
        ("parent: detect", "parent: read_plate", "line 8: stages.1.parent: no stage above this one is called"),
        ("    parent: detect\n", "", "line 7: stages.1.parent: must be set; name the one that calls it"),
        ("fanOut", "fan_out", "line 9: stages.1.fan_out: there is no such field here; did you mean fanOut?"),
        ("0.3", ".nan", "line 9: stages.1.fanOut: "),
        ("0.3", "0,3", "line 9: stages.1.fanOut: Input should be a valid number, not the text '0,3'"),
        ("plates.csv", "gone.csv", "line 10: stages.1.profile: cannot read"),
        ("instances: 2", "preferredBatchSizes: [8]", "line 12: stages.1.preferredBatchSizes: must be at most"),
        ("instances: 2", "fanOut: 2", "line 12: not valid YAML: 'fanOut' is set twice"),
    ],
)
def test_a_fault_is_named_with_its_line(path, old, new, message):
    path.write_text(PIPELINE.replace(old, new, 1))
    with pytest.raises(InputError) as raised:
        read_pipeline(path)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("more", "is_told"),
    [("instances: 2", True), ("instances: 2, concurrentSlowdown: 0", False), ("instances: 1", False)],
)
def test_a_stage_that_is_assumed_to_have_no_slowdown_says_so(tmp_path, more, is_told):
    path = tmp_path / "pipeline.yaml"
    path.write_text(f"formatVersion: 1\nstages: [{{name: a, alpha: 1ms, beta: 1ms, maxBatchSize: 4, {more}}}]")
    assert ("set concurrentSlowdown" in " ".join(read_pipeline(path)[1])) is is_told
