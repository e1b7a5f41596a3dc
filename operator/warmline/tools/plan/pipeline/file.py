"""Reads a pipeline's file. A released version of it must stay readable."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StrictFloat, StrictInt

from warmline.api.rules import PolicyModel, Rule
from warmline.api.spec import ModelName, ServiceTime
from warmline.errors import InputError, quote
from warmline.tools.plan.host import Host
from warmline.tools.plan.pipeline.model import Pipeline, Stage
from warmline.tools.plan.policy import object_name
from warmline.tools.profile.fit import extrapolation_note
from warmline.tools.profile.format import BatchProfile
from warmline.tools.profile.read import ReadOptions, read_profile
from warmline.tools.profile.replica import server_of, throughput_notes
from warmline.tools.yaml_file import YamlMapping, read_yaml

MAX_PIPELINE_BYTES = 2**20
MAX_STAGES = 16

_SEE = "docs/reference/files.md"
_BatchSize = Annotated[StrictInt, Field(ge=1, le=65_536)]


class _StageFields(PolicyModel):
    name: ModelName
    model: ModelName | None = None
    parent: ModelName | None = None
    fan_out: StrictFloat | None = Field(default=None, ge=0.001, le=1000)
    profile: str | None = Field(default=None, min_length=1, max_length=1024, pattern=r"^[^\x00]*$")
    alpha_s: ServiceTime | None = None
    beta_s: ServiceTime | None = None
    max_batch_size: _BatchSize | None = None
    instances: StrictInt | None = Field(default=None, ge=1, le=64)
    max_queue_delay_s: ServiceTime | None = None
    preferred_batch_sizes: tuple[_BatchSize, ...] | None = None
    service_spread: StrictFloat | None = Field(default=None, ge=0, le=100)
    concurrent_slowdown: StrictFloat | None = Field(default=None, ge=0, le=10)
    gpus_per_replica: StrictFloat | None = Field(default=None, ge=0.01, le=1024)

    rules = (
        Rule(
            "give the stage's speed: either profile, or alpha and beta",
            cel="",
            holds=lambda stage: [stage.alpha_s is None, stage.beta_s is None] == [stage.profile is not None] * 2,
        ),
        Rule(
            "alpha and beta must not both be zero: a batch of b takes alpha x b + beta",
            cel="",
            holds=lambda stage: (stage.alpha_s, stage.beta_s) != (0, 0),
        ),
    )


class _PipelineFields(PolicyModel):
    format_version: Literal[1]
    stages: tuple[_StageFields, ...]


def read_pipeline(path: Path) -> tuple[Pipeline, list[str], list[Path]]:
    """With what the user should be told of its profiles, and their files. An InputError has a line for each fault."""
    documents = read_yaml(path, MAX_PIPELINE_BYTES)
    if len(documents) != 1 or "kind" in documents[0].fields:
        raise InputError(f"{path}: a pipeline is one YAML document, with `formatVersion: 1` and `stages`; see {_SEE}")
    [document] = documents
    if (version := document.fields.get("formatVersion")) != 1 and not isinstance(version, list | dict):
        fix = "add `formatVersion: 1`" if version is None else f"this Warmline reads 1, not {quote(version)}"
        raise InputError(document.describe(["formatVersion"], fix))
    listed = document.fields.get("stages")
    if not (isinstance(listed, list) and 1 <= len(listed) <= MAX_STAGES):
        raise InputError(document.describe(["stages"], f"list 1 to {MAX_STAGES} stages, each starting with `- name:`"))
    written = document.validate(_PipelineFields, see=_SEE).stages
    read = [_read_stage(document, written, index, path.parent) for index in range(len(written))]
    files = [path.parent / fields.profile for fields in written if fields.profile]
    return Pipeline(tuple(stage for stage, _ in read)), [note for _, notes in read for note in notes], files


def _read_stage(
    document: YamlMapping, written: tuple[_StageFields, ...], index: int, folder: Path
) -> tuple[Stage, list[str]]:
    fields, earlier = written[index], [each.name for each in written[:index]]

    def fault(field: str, cause: object) -> InputError:
        return InputError(document.describe(["stages", index, field], str(cause)))

    if object_name(fields.name) in map(object_name, earlier):
        raise fault("name", f"an earlier stage's Deployment is {quote(object_name(fields.name))} too; rename one")
    if index == 0 and (fields.parent or fields.fan_out):
        raise fault("parent" if fields.parent else "fanOut", "each request calls the first stage once; leave this out")
    if index > 0 and fields.parent not in earlier:
        cause = f"no stage above this one is called {quote(fields.parent)}" if fields.parent else "must be set"
        raise fault("parent", f"{cause}; name the one that calls it, among {', '.join(map(quote, earlier))}")
    try:
        profile = _profile_of(fields, folder)
    except InputError as error:
        raise fault("profile", error) from error
    if not (fields.max_batch_size or profile.batching.max_batch_size):
        raise fault("maxBatchSize", "must be set" + ", as the profile does not tell it" * bool(fields.profile))
    try:
        server = server_of(
            profile,
            max_batch=fields.max_batch_size,
            instances=fields.instances,
            max_queue_delay_s=fields.max_queue_delay_s,
            preferred_batches=fields.preferred_batch_sizes,
            service_spread=fields.service_spread,
            concurrent_slowdown=fields.concurrent_slowdown,
            gpus=fields.gpus_per_replica,
        )
    except InputError as error:
        raise fault("profile" if fields.profile else "alpha", error) from error
    if any(size > server.max_batch for size in server.preferred_batches):
        raise fault("preferredBatchSizes", f"must be at most the largest batch, which is {server.max_batch}")
    host = Host(cpu_s=(profile.preprocess_s or 0.0) + (profile.postprocess_s or 0.0))
    parent = earlier.index(fields.parent) if fields.parent else None
    notes = [*profile.notes, *filter(None, [extrapolation_note(profile, server.max_batch)])]
    notes += throughput_notes(profile, server)
    if server.instances > 1 and fields.concurrent_slowdown is None and profile.concurrent_slowdown is None:
        notes.append("Its instances are taken not to slow each other. If they share a GPU, set concurrentSlowdown.")
    stage = Stage(fields.name, server, parent, fields.fan_out or 1.0, host, fields.model or profile.model)
    return stage, [f"{fields.name}: {note}" for note in notes]


def _profile_of(fields: _StageFields, folder: Path) -> BatchProfile:
    if fields.profile is None:
        return BatchProfile(source="pipeline", alpha_s=fields.alpha_s or 0.0, beta_s=fields.beta_s or 0.0)
    profile = read_profile(folder / fields.profile, ReadOptions(kind="batch"))
    if not isinstance(profile, BatchProfile):
        raise InputError("this is a language model's, and a stage is a Triton model that runs batches")
    return profile
