import bz2
import gzip
import io
import lzma
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from warmline.cli.main import app
from warmline.tools.files import MAX_BYTES, MAX_LINES, read_documents
from warmline.tools.traces import InputError, TraceOptions, read_trace

CLEAN = b"time_s,rate\n0,1\n60,2\n"
PINS = Path(__file__).parents[3] / "requirements"
TOOLS_ONLY = [line for line in (PINS / "tools-only.txt").read_text().splitlines() if not line.startswith("#")]
SHARED = Path(__file__).parents[3] / "../shared/traces"


def tar_gz(files):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return out.getvalue()


def zipped(files):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compression_is_known_by_content(steps, refusal, compress):
    assert steps(compress(CLEAN)) == ([0, 60, 120], [1, 2])
    assert "cut short" in refusal(compress(CLEAN)[:-12])


@pytest.mark.parametrize("pack", [tar_gz, zipped])
def test_an_archives_files_add_up_on_request(steps, refusal, pack):
    files = {"d/a.csv": CLEAN, "d/b.csv": b"time_s,rate\n30,10\n60,20\n", "README.txt": b"Hi", "d/._a.csv": b"\0"}
    assert "2 files; add them up with --sum" in refusal(pack(files))
    assert steps(pack(files), sum_series=True) == ([0, 30, 60, 90, 120], [1, 11, 22, 2])
    assert "d/b.csv, line 4" in refusal(pack(files | {"d/b.csv": CLEAN + b"120,x\n"}), sum_series=True)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (path := tmp_path / "large.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 128 MiB"):
        read_trace(path)


@pytest.mark.parametrize(
    "packed",
    [
        gzip.compress(b"0" * 30_000),
        *(pack(dict.fromkeys(("a.csv", "b.csv"), b"0" * 15_000)) for pack in (tar_gz, zipped)),
    ],
    ids=["gzip", "tar", "zip"],
)
def test_the_limit_holds_after_unpacking(tmp_path, packed):
    (path := tmp_path / "packed").write_bytes(packed)
    with pytest.raises(InputError, match="over the limit"):
        read_documents(path, max_bytes=20_000)


def test_too_many_lines_are_refused(refusal):
    assert "limit of 2,000,000 lines" in refusal(b"1\n" * (MAX_LINES + 1))


def test_a_spreadsheet_is_named_as_one(refusal):
    assert "save the sheet as CSV" in refusal(zipped({"xl/workbook.xml": b""}))


def test_reading_needs_no_numba():
    code = "import sys, warmline.tools.traces; print('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.skipif(not SHARED.is_dir(), reason="the public traces are not in ../shared/traces")
@pytest.mark.parametrize(
    ("name", "options", "duration_s", "requests"),
    [
        ("azure_llm_2023_code.csv.gz", {}, 3436, 8819),
        ("azure_llm_2023_conv.csv.gz", {}, 3502, 19_366),
        ("azure_llm_2024_code_day.csv", {}, 86_400, 3_191_468),
        ("azure_llm_2024_conv_day.csv", {}, 86_400, 4_598_555),
        ("microsoft_mongo_01_rps.csv.gz", {"values": "rate"}, 11 * 86_400, 4.217042e9),
        ("mooncake_conversation.jsonl.gz", {"time_unit": "ms"}, 3537, 12_031),
        ("ragpulse_trace.jsonl.gz", {"time_unit": "s"}, 604_603, 7106),
        (
            "servegen_m-small.tar.gz",
            {"time_unit": "s", "value_columns": ("2",), "values": "rate", "sum_series": True},
            14 * 86_400,
            1.420559e9,
        ),
    ],
)
def test_a_public_trace_loads(name, options, duration_s, requests):
    trace = read_trace(SHARED / name, TraceOptions(**options))
    assert round(trace.duration_s) == duration_s
    assert trace.requests_before(trace.duration_s) == pytest.approx(requests, rel=1e-6)


@pytest.mark.parametrize("library", TOOLS_ONLY)
def test_a_library_that_is_not_installed_is_named(tmp_path, monkeypatch, library):
    (path := tmp_path / "t.csv").write_text("batch,latency_ms\n1,12\n8,26\n")
    monkeypatch.setitem(sys.modules, library, None)
    result = CliRunner().invoke(app, ["profile", str(path)])
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"needs the Python library {library}" in result.stderr


def test_the_operator_needs_none_of_the_libraries_that_its_image_lacks():
    assert TOOLS_ONLY
    assert not set(TOOLS_ONLY) & {line.partition("==")[0] for line in (PINS / "operator.txt").read_text().splitlines()}
    program = f"""
import sys
sys.modules.update(dict.fromkeys({TOOLS_ONLY}))
import warmline.activator.main, warmline.agent.main, warmline.controller.main
from warmline.cli.main import app
for words in [], ["run"], ["agent"], ["activator"]:
    app([*words, "--help"], standalone_mode=False)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
