"""A profile from files of any form that Warmline reads. The form is told by the content, and not by the name."""

import glob
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from warmline.errors import InputError
from warmline.tools.files import Document, is_data_file, read_documents
from warmline.tools.profile.format import BatchProfile, Profile, TokenProfile
from warmline.tools.profile.readers import plain, splitwise
from warmline.tools.profile.readers.common import Reading, ReadOptions, choose_rows, fit_readings
from warmline.tools.profile.readers.llm_benchmarks import read_benchmark_runs, token_profile
from warmline.tools.profile.readers.model_analyzer import is_model_analyzer_table, read_model_analyzer
from warmline.tools.profile.readers.perf_analyzer import is_perf_table, read_perf_analyzer
from warmline.tools.profile.stored import is_stored, read_stored
from warmline.tools.table import read_table
from warmline.wording import listed

__all__ = ["ReadOptions", "read_profile", "read_profiles"]

MAX_BYTES = 32 * 2**20
MAX_FILES = 200
MAX_ROWS = 100_000

_MODEL_CONFIG = re.compile(
    r"(?m)^[ \t]{0,8}(max_batch_size *:|(platform|backend) *: *\"|(dynamic_batching|instance_group) *:? *[{\[])"
)
# perf_analyzer writes an ensemble's step to MODEL_vVERSION.FILE.
_STEP = re.compile(r"(.+?)_v-?\d+\.(.+)")
# What AIPerf, genai-perf and Model Analyzer call their results, among the other files of their folders.
_RESULTS = ("*_aiperf.csv", "*_genai_perf.csv", "metrics-model-inference.csv")
_TABLES = ("plain table", "perf_analyzer CSV", "Model Analyzer CSV", "table of token times")
# The forms that each option has an effect on.
_FORMS_OF = {
    "where": _TABLES,
    "client_batch_size": ("perf_analyzer CSV",),
    **dict.fromkeys(("batch_column", "latency_column", "latency_unit"), ("plain table",)),
}


def read_profile(path: Path, options: ReadOptions | None = None) -> Profile:
    """Raises InputError, with a message for the user."""
    return read_profiles([path], options or ReadOptions())


def read_profiles(paths: Sequence[Path], options: ReadOptions) -> Profile:
    """Several files, or those of a folder or an archive, are runs of one model at different loads or batch sizes."""
    source = listed((path.name or str(path) for path in paths), 4)
    files = [file for path in paths for file in _files_of(path)]
    documents = _read_all(list(dict.fromkeys(files)))
    benchmarks = [read_benchmark_runs(document) for document in documents]
    if any(benchmarks):
        for document, own in zip(documents, benchmarks, strict=True):
            _refuse_unused(options, document, "benchmark's result")
            if not own:
                raise InputError(f"{document.name}: unlike the others, this is no benchmark's result; leave it out")
        return _of_kind(
            token_profile([run for own in benchmarks for run in own], source, options.model), source, options
        )

    names = {_file_name(document) for document in documents}
    steps = [each for each in documents if (step := _STEP.fullmatch(_file_name(each))) and step[2] in names]
    steps += _read_all([step for file in files for step in _steps_beside(file) if step.name not in names])
    # A file may only have a step's kind of name, as resnet_v2.results.csv has.
    steps = list(filter(_is_step, steps))
    runs = [document for document in documents if document not in steps]

    readings = []
    for document in runs:
        if isinstance(found := _read(document, steps, source, options), Reading):
            readings.append(found)
        elif len(runs) == 1:
            return _of_kind(found, document.name, options)
        else:
            raise InputError(f"{document.name}: this is a whole profile, and cannot be joined to others; give it alone")
    return _of_kind(fit_readings(readings, source), source, options)


def _read(document: Document, steps: Sequence[Document], source: str, options: ReadOptions) -> Profile | Reading:
    if is_stored(document):
        _refuse_unused(options, document, "stored profile")
        return read_stored(document)
    if _MODEL_CONFIG.search(document.text):
        raise InputError(
            f"{document.name}: a config.pbtxt has batching settings, and lacks timings; "
            "give it as --model-config, beside a profile"
        )
    if document.text.count("\n") > MAX_ROWS:
        fix = "keep the rows of one run, or one row for each batch size"
        raise InputError(f"{document.name}: a file of batch times may have at most {MAX_ROWS:,} lines; {fix}")
    if plain.is_nexus(document):
        _refuse_unused(options, document, "plain table")
        return plain.read_nexus(document, options)
    table = choose_rows(read_table(document, plain.is_known_name), options)
    if is_model_analyzer_table(table):
        _refuse_unused(options, document, "Model Analyzer CSV")
        return read_model_analyzer(table, options)
    if splitwise.is_token_table(table) or (options.kind == "tokens" and not is_perf_table(table)):
        _refuse_unused(options, document, "table of token times")
        return splitwise.read_token_table(table, source, options.decimal)
    if not is_perf_table(table):
        _refuse_unused(options, document, "plain table")
        return plain.read_batch_table(table, options)
    _refuse_unused(options, document, "perf_analyzer CSV")
    named = [(match, step) for step in steps if (match := _STEP.fullmatch(_file_name(step)))]
    own = {match[1]: read_table(step, plain.is_known_name) for match, step in named if match[2] == _file_name(document)}
    reading = read_perf_analyzer(table, own, options)
    if _is_step(document) and (match := _STEP.fullmatch(_file_name(document))):
        return replace(reading, model=match[1])
    return reading


def _files_of(path: Path) -> list[Path]:
    try:
        if not path.is_dir():
            return [path]
        # A result lies in the folder, or up to two folders down.
        results = [each for name in _RESULTS for depth in range(3) for each in path.glob("*/" * depth + name)]
        files = results or [each for each in path.iterdir() if each.is_file() and is_data_file(each.name)]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if not files:
        raise InputError(f"{path}: the folder has no file that ends in .csv, .tsv, .txt or .json")
    return sorted(files)


def _read_all(paths: Sequence[Path]) -> list[Document]:
    documents: list[Document] = []
    for path in paths:
        documents += read_documents(path, MAX_BYTES)
        if len(documents) > MAX_FILES or sum(len(document.text) for document in documents) > MAX_BYTES:
            raise InputError(f"{path}: over the limit of {MAX_FILES} files and {MAX_BYTES // 2**20} MiB in all")
    return documents


def _file_name(document: Document) -> str:
    return re.split(r"[/\\:]", document.name)[-1]


def _is_step(document: Document) -> bool:
    """It has the server's times, and no percentiles."""
    head = document.text[:1000]
    return "Server Queue" in head and " latency" not in head


def _steps_beside(path: Path) -> list[Path]:
    return sorted(each for each in path.parent.glob(f"*_v*.{glob.escape(path.name)}") if each.is_file())


def _refuse_unused(options: ReadOptions, document: Document, form: str) -> None:
    for name, forms in _FORMS_OF.items():
        if getattr(options, name) and form not in forms:
            raise InputError(f"--{name.replace('_', '-')} has no effect, as {document.name} is a {form}; leave it out")


def _of_kind(profile: Profile, name: str, options: ReadOptions) -> Profile:
    if options.kind == "batch" and isinstance(profile, TokenProfile):
        raise InputError(f"{name}: this is a language model's profile, and lacks the time of a batch by its size")
    if options.kind == "tokens" and isinstance(profile, BatchProfile):
        raise InputError(f"{name}: this profile has batch times, and lacks a language model's prefill and decode times")
    return profile
