"""A profile, measured on a running Triton."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from warmline.api.duration import format_duration
from warmline.errors import InputError
from warmline.tools.profile.batching import batching_notes, batching_of
from warmline.tools.profile.fit import fit_profile
from warmline.tools.profile.format import Batching, BatchProfile
from warmline.tools.profile.live import figures
from warmline.tools.profile.live.feed import Feed
from warmline.tools.profile.live.sweep import Sample, Sweep, Sweeper
from warmline.tools.serving import inputs
from warmline.tools.serving.client import Triton
from warmline.tools.serving.endpoint import RefusedError, ServingError
from warmline.tools.serving.inputs import Shapes
from warmline.tools.serving.model import ServedModel
from warmline.tools.serving.statistics import batches_by_model, leads_to_several
from warmline.wording import listed


@dataclass(frozen=True, slots=True)
class SweepOptions:
    inputs: Path | None = None
    shapes: Shapes = field(default_factory=dict)
    # By default they double up to the model's limit.
    batch_sizes: Sequence[int] = ()
    repeats: int = 20
    max_duration_s: float = 120.0


def measure_profile(
    triton: Triton,
    model: ServedModel,
    options: SweepOptions,
    *,
    name: str,
    is_direct: bool = True,
    progress: Callable[[str], None] = lambda _: None,
) -> BatchProfile:
    """`name` is what to call the server. The time on the network means nothing unless the connection `is_direct`."""
    settings = {each.name: batching_of(each.config) for each in model.steps or (model,)}
    feed = Feed(model, options.inputs, options.shapes)
    sizes, notes = _choose_sizes(model, options, feed.largest_batch)
    batches_before = batches_by_model(triton)
    try:
        sweep = Sweeper(triton, model, feed.request_of, progress).run(sizes, options.repeats, options.max_duration_s)
    except RefusedError as error:
        fix = "" if options.inputs else "; if it cannot take made-up inputs, give real ones in --inputs"
        raise ServingError(f"the model failed a request: {error}{fix}") from error
    samples = figures.usable(sweep.samples)
    if not sweep.rounds:
        raise ServingError(
            f"not one round of batch sizes ended within {format_duration(options.max_duration_s)}; "
            "raise --max-duration, or give fewer --batch-sizes"
        )
    if not (points := figures.points_of(samples)):
        raise ServingError("its response cache answered every request; turn it off, or give more items in --inputs")

    batching, batching_remarks = _batching(model, settings, samples)
    others = batches_by_model(triton) - batches_before
    notes += [*feed.notes(), *_disturbances(model, sweep, options, others), *batching_remarks]
    if is_direct and leads_to_several(triton, model):
        notes.append("This address leads to several servers, and the profile is of one of them.")
    profile = fit_profile(
        points,
        source=f"Triton at {name}, version {model.version} of the model, {sweep.rounds} rounds",
        notes=notes,
        model=model.name,
        batching=batching,
        breakdowns=figures.breakdowns_of(samples, with_network=is_direct),
    )
    # The fit asks for more sizes, which such a model does not have.
    return profile.model_copy(update={"notes": tuple(notes)}) if model.max_batch_size == 1 else profile


def _choose_sizes(model: ServedModel, options: SweepOptions, largest: int) -> tuple[list[int], list[str]]:
    limit = f"a request may hold {inputs.MAX_REQUEST_BYTES // 2**20} MiB"
    if not options.batch_sizes:
        preferred = {size for size in model.config.dynamic_batching.preferred_batch_size[:16] if 0 < size <= largest}
        notes = [f"Batches stop at {largest}, since {limit}."] if largest < model.max_batch_size else []
        return sorted({*inputs.doubling_sizes(largest), *preferred}), notes
    if max(options.batch_sizes) > largest:
        cause = limit if largest < model.max_batch_size else f"its max_batch_size is {model.config.max_batch_size}"
        raise InputError(f"--batch-sizes: {largest} is the most for {model.name}, since {cause}")
    return sorted(set(options.batch_sizes)), []


def _batching(
    model: ServedModel, settings: dict[str, Batching], samples: Sequence[Sample]
) -> tuple[Batching, list[str]]:
    notes = []
    if model.steps:
        instances = {name: each.instances or 1 for name, each in settings.items()}
        slowest = figures.slowest_step(samples, instances)
        notes.append(
            f"A batch's time is the sum of the ensemble's steps, which in service overlap, so a plan errs on the safe "
            f"side. The batching settings are those of the busiest step, {slowest}; --model {slowest} gives it alone."
        )
        model = next(step for step in model.steps if step.name == slowest)
    batching = settings[model.name]
    if model.max_batch_size > 1:
        notes.append(
            "Each batch was sent as one request. Under steady load, many small requests or a GPU at its power limit "
            "can make a batch slower, so try a plan's load on one replica."
        )
    if (batching.instances or 1) > 1:
        notes.append(
            f"One batch ran at a time. The {batching.instances} instances may slow each other when all are busy."
        )
    return batching, notes + batching_notes(model.config, is_served=True)


def _disturbances(model: ServedModel, sweep: Sweep, options: SweepOptions, batches: Counter[str]) -> list[str]:
    notes = []
    if sweep.refusal:
        notes.append(
            f"Batches of {sweep.refusal[0]} and more are left out, since the server failed one: {sweep.refusal[1]}."
        )
    if sweep.rounds < options.repeats:
        notes.append(f"Time ran out after {sweep.rounds} of {options.repeats} rounds; --max-duration gives more.")
    if foreign := sum(each.gained.requests - 1 for each in sweep.samples):
        notes.append(
            f"Other clients sent this model {foreign} requests meanwhile, which may have slowed these or shared their "
            "batches. An idle server gives a better profile."
        )
    elif shared := figures.steps_with_other_callers(sweep.samples):
        notes.append(
            f"The requests to {', '.join(shared)} varied, so other clients may call it too, and be in its stages."
        )
    own = {model.name, *(step.name for step in model.steps), *model.inner_ensembles}
    if others := sorted(batches.keys() - own):
        notes.append(f"Other models ran on the server meanwhile, and may have slowed this one: {listed(others)}.")
    if hits := sum(each.hit_cache for each in sweep.samples if each.is_alone):
        notes.append(f"The response cache answered {hits} of {len(sweep.samples)} requests, which are left out.")
    if drift := figures.drift_of(sweep.samples):
        change, cause = ("slower", "heat or a neighbour") if drift > 0 else ("quicker", "a long warm-up")
        notes.append(f"The later rounds were {abs(drift):.0%} {change} than the earlier ones, as from {cause}.")
    return notes
