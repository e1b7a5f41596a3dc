"""What files of batch times say, before a line is fitted to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from warmline.errors import InputError, quote
from warmline.tools.profile.fit import fit_profile
from warmline.tools.profile.format import Batching, BatchProfile, Breakdown, Point


@dataclass(slots=True)
class Reading:
    points: list[Point]
    notes: list[str] = field(default_factory=list)
    breakdowns: list[Breakdown] = field(default_factory=list)
    model: str | None = None
    hardware: str | None = None
    preprocess_s: float | None = None
    postprocess_s: float | None = None
    # The count that the batch sizes were worked out with, if they were.
    instances: int | None = None
    # Whether requests queued, and still ran one at a time.
    runs_alone: bool = False


def fit_readings(readings: Sequence[Reading], source: str) -> BatchProfile:
    """Several readings are runs of one model on one kind of hardware."""
    fields = {}
    for name in ("model", "hardware", "preprocess_s", "postprocess_s", "instances"):
        values = list(dict.fromkeys(value for each in readings if (value := getattr(each, name)) is not None))
        if len(values) > 1 and name in ("model", "hardware"):
            raise InputError(
                f"{source}: the files differ in {name}, {quote(values[0])} and {quote(values[1])}; profile each alone"
            )
        fields[name] = values[0] if values else None
    points = [point for each in readings for point in each.points]
    notes = list(dict.fromkeys(note for each in readings for note in each.notes))
    max_batch = None
    if any(each.runs_alone for each in readings):
        max_batch = 1 if all(point.batch_size == 1 for point in points) else None
        notes.append(
            "Requests queued and still ran one at a time, so the server did not batch them."
            + ("" if max_batch else " A plan takes it that dynamic_batching is on.")
        )
    return fit_profile(
        points,
        source=source,
        notes=notes,
        batching=Batching(max_batch_size=max_batch, instances=fields.pop("instances")),
        breakdowns=tuple(breakdown for each in readings for breakdown in each.breakdowns),
        **fields,
    )
