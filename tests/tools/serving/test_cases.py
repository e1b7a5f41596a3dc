import base64
import gzip
import json
import struct
import zipfile

import numpy as np
import pytest

from tests.tools.serving.served import served
from warmline.errors import InputError
from warmline.tools.serving import inputs
from warmline.tools.serving.cases import Case, CaseFile, recording_of

MODEL = served("""
    max_batch_size: 4
    input { name: "IDS" data_type: TYPE_UINT8 dims: [-1, 2] }
    input { name: "TEXT" data_type: TYPE_STRING dims: 1 optional: true }
    output { name: "SCORE" data_type: TYPE_FP16 dims: 2 }
""")
TYPES = "BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 FP16 BF16 FP32 FP64 STRING"


def read(tmp_path, content, model=MODEL, shapes=None, name="in.json"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content, indent=1).encode())
    return CaseFile(path).cases(model, shapes or {})


def b64(data):
    return {"b64": base64.b64encode(data).decode()}


@pytest.mark.parametrize(
    "written",
    [
        [1, 2, 3, 4],
        [[1, 2], [3, 4.0]],
        {"content": [1, 2, 3, 4], "shape": [2, 2]},
        {"content": [1, 2, 3, 4], "shape": [2.0, 2.0]},
        b64(bytes([1, 2, 3, 4])),
        {"content": b64(bytes([1, 2, 3, 4])), "shape": [2, 2]},
    ],
)
def test_each_spelling_of_a_tensor_reads_the_same(tmp_path, written):
    [case] = read(tmp_path, {"data": [{"IDS": written}]})
    assert (case.inputs["IDS"].tolist(), case.inputs["IDS"].dtype) == ([[1, 2], [3, 4]], np.uint8)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["é"], "é".encode()),
        (b64(b"\xff\xd8\xff\xe0JFIF"), b"\xff\xd8\xff\xe0JFIF"),
        (b64(struct.pack("<I", 2) + b"hi"), b"hi"),
    ],
)
def test_bytes_are_text_or_a_file_or_as_triton_sends_them(tmp_path, written, expected):
    [case] = read(tmp_path, {"data": [{"IDS": [1, 2], "TEXT": written}]})
    assert case.inputs["TEXT"].tolist() == [expected]


def test_streams_and_expected_outputs_are_read_in_any_encoding(tmp_path):
    whole = {
        "data": [[{"IDS": [1, 2]}], [{"IDS": [3, 4]}]],
        "validation_data": [{"SCORE": [0, 1]}, {"SCORE": [0.5, 2]}],
    }
    text = json.dumps(whole, indent=1).replace("\n", "\r\n")
    cases = read(tmp_path, gzip.compress(text.encode("utf-16")))
    assert [case.runs[0]["SCORE"].tolist() for case in cases] == [[0, 1], [0.5, 2]]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('{"IDS": [1, 2, 3]}', "it has 3 values"),
        ('{"IDS": [1, 256]}', "UINT8 cannot hold"),
        ('{"IDS": [1, -1]}', "UINT8 cannot hold"),
        ('{"IDS": [1, 1.5]}', "UINT8 cannot hold"),
        ('{"IDS": [1, NaN]}', "UINT8 cannot hold"),
        ('{"IDS": [1, "2"]}', "'2' is not a number"),
        ('{"IDS": [[1], [2, 3]]}', "is not a number"),
        ('{"IDS": {"content": [1, 2], "shape": [2]}}', "the model takes -1x2"),
        ('{"IDS": {"content": [1, 2], "shape": "2"}}', "not a list of lengths"),
        ('{"IDS": {"b64": "?"}}', "not base64"),
        ('{"IDS": {"values": [1]}}', 'under "content"'),
        ('{"ids": [1, 2]}', "no such tensor as 'ids'"),
        ('{"TEXT": ["}{"]}', "'IDS' is missing"),
        ('{"IDS": [1, 2], "TEXT": [1]}', "1 is not a string"),
    ],
)
def test_a_bad_entry_is_named_by_its_number(tmp_path, entry, cause):
    with pytest.raises(InputError, match="in.json, item 2") as raised:  # noqa: RUF043
        read(tmp_path, f'{{"data": [\n{{"IDS": [1, 2], "TEXT": ["{{\\""]}},\n{entry}\n]}}'.encode())
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("whole", "cause"),
    [
        ({}, "data: Field required"),
        (b'{\n"data": [,]}', "not valid JSON .*line 2"),
        ({"data": []}, "0 items"),
        ({"data": [3]}, "data.0: .* dictionary"),
        ({"data": [{"IDS": [1, 2]}] * 2, "validation_data": [{"SCORE": [1, 2]}]}, "2 inputs but outputs for 1"),
        ({"data": [{"IDS": [1, 2]}], "validation_data": [{"SCORE": [1, 1e9]}]}, "FP16 cannot hold"),
        ({"data": [{"IDS": [1, 2]}], "runs": [[{"times": 10**9}]]}, "runs.0.0.times: .* 1000"),
        ({"format_version": 2}, "later Warmline"),
    ],
)
def test_a_bad_file_says_what_it_lacks(tmp_path, whole, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, whole)


@pytest.mark.parametrize("length", [3, 2000])
def test_a_recording_gives_back_every_datatype_bit_for_bit(tmp_path, length):
    tensors = "".join(
        f'{role} {{ name: "{role}{name}" data_type: TYPE_{name} dims: -1 }}'
        for name in TYPES.split()
        for role in ("input", "output")
    )
    model = served(tensors)
    item = inputs.make_up_item(model, {spec.name: (length,) for spec in model.inputs}, np.random.default_rng(0))
    outputs = {name.replace("input", "output"): data.copy() for name, data in item.items()}
    outputs["outputSTRING"][0], outputs["outputFP32"][0], outputs["outputUINT64"][0] = b"\xff\0", -np.inf, 2**64 - 1

    [case] = read(tmp_path, recording_of(model, [Case(item, [outputs] * 3)], [2]).encode(), model)

    assert len(case.runs) == 3
    for name, data in (case.inputs | case.runs[2]).items():
        original = (item | outputs)[name]
        assert (data.dtype, data.tolist()) == (original.dtype, original.tolist())


def test_a_recording_of_version_1_is_read_and_written_as_it_always_was(tmp_path):
    written = {
        "format_version": 1,
        "model": "m",
        "model_version": "1",
        "batch_sizes": [2, 4],
        "data": [{"IDS": {"datatype": "UINT8", "shape": [1, 2], "content": [1, 2]}}],
        "runs": [[{"times": 2, "outputs": {"SCORE": {"datatype": "FP16", "shape": [2], "content": [0.5, 2.0]}}}]],
    }
    [case] = read(tmp_path, written)
    assert [run["SCORE"].tolist() for run in case.runs] == [[0.5, 2]] * 2
    assert json.loads(recording_of(MODEL, [case], [2, 4])) == written


def test_an_npz_has_an_item_in_each_row_or_just_one(tmp_path):
    np.savez(
        tmp_path / "many.npz", IDS=np.arange(12).reshape(3, 2, 2), TEXT=[["a"], ["b"], ["é"]], SCORE=np.ones((3, 2))
    )
    np.savez_compressed(tmp_path / "one.npz", IDS=[[1, 2]])
    last = CaseFile(tmp_path / "many.npz").cases(MODEL, {})[-1]
    assert (last.inputs["IDS"].tolist(), last.inputs["TEXT"].tolist()) == ([[8, 9], [10, 11]], ["é".encode()])
    assert last.runs[0]["SCORE"].dtype == np.float16
    assert [case.inputs["IDS"].tolist() for case in CaseFile(tmp_path / "one.npz").cases(MODEL, {})] == [[[1, 2]]]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"IDS": np.array([print], dtype=object)}, "pickled objects"),
        ({"arr_0": np.ones((1, 2))}, "no such tensor as 'arr_0'"),
        ({"IDS": np.ones((3, 1, 2)), "TEXT": [["a"]]}, "same number of items"),
        ({"IDS": np.full((1, 2), 0.5)}, "IDS: .* UINT8 cannot hold"),
        ({"IDS": np.ones((0, 1, 2))}, "0 items"),
        ({}, "it has none"),
    ],
)
def test_a_bad_npz_says_why(tmp_path, arrays, cause):
    np.savez(tmp_path / "in.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        CaseFile(tmp_path / "in.npz").cases(MODEL, {})


def test_an_npz_that_is_damaged_or_unpacks_too_large_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="damaged"):
        read(tmp_path, b"PK\x03\x04 cut", name="in.npz")
    monkeypatch.setattr("warmline.tools.serving.cases.MAX_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "in.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("IDS.npy", bytes(2**20 + 1))
    with pytest.raises(InputError, match="limit of 1 MiB"):
        CaseFile(tmp_path / "in.npz")


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ({}, "--shape IDS=Nx2"),
        ({"IDS": (3,)}, "does not fit"),
        ({"X": (1,)}, "no input 'X'"),
        ({"IDS": (2**40, 2)}, "256 MiB"),
    ],
)
def test_an_open_shape_must_be_given_and_fit(shapes, cause):
    with pytest.raises(InputError, match=cause):
        inputs.item_shapes(MODEL, shapes)


def test_an_optional_input_is_made_up_only_if_it_is_named():
    assert inputs.item_shapes(MODEL, {"IDS": (3, 2)}) == {"IDS": (3, 2)}
    assert inputs.item_shapes(MODEL, {"IDS": (3, 2), "TEXT": (1,)}) == {"IDS": (3, 2), "TEXT": (1,)}
