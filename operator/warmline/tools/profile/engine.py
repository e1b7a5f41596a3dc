"""A language model's profile as the timings of a simulated engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warmline.errors import InputError, quote
from warmline.sim.llm.model import Curve, Timings
from warmline.tools.profile.fit import Floats, fit_line
from warmline.tools.profile.format import Layout, Step, TokenProfile
from warmline.tools.profile.read import ReadOptions, read_profile
from warmline.tools.table import DecimalMark
from warmline.wording import listed


class Measured(NamedTuple):
    sizes: Floats
    times_s: Floats

    @classmethod
    def of(cls, steps: Sequence[Step]) -> "Measured":
        return cls(np.array([step.size for step in steps]), np.array([step.latency_s for step in steps]))

    def line(self) -> Curve:
        each_s, fixed_s = fit_line(self.sizes, self.times_s)
        return Curve.line(fixed_s, each_s)

    def medians(self) -> Curve:
        sizes = np.unique(self.sizes).tolist()
        return Curve(tuple(sizes), tuple(float(np.median(self.times_s[self.sizes == size])) for size in sizes))

    def errors(self, curve: Curve) -> Floats:
        """For each measurement, as a share of it."""
        return np.abs(curve.at(self.sizes) / self.times_s - 1)


@dataclass(frozen=True, slots=True)
class EngineProfile:
    prefill: Measured
    decode: Measured
    # Its tensor_parallel, if the table has one.
    gpus: float | None

    @classmethod
    def of(cls, layout: Layout) -> "EngineProfile":
        return cls(Measured.of(layout.prefill), Measured.of(layout.decode), layout.gpus_per_replica)

    def fitted(self) -> Timings:
        return Timings(self.prefill.line(), self.decode.line())

    def interpolated(self) -> Timings:
        return Timings(self.prefill.medians(), self.decode.medians())


def read_engine_profile(path: Path, layout: str | None = None, decimal: DecimalMark | None = None) -> EngineProfile:
    """`layout` is as in llama2-70b/h100-80gb/4. Raises InputError, with a message for the user."""
    profile = read_profile(path, ReadOptions(decimal=decimal, kind="tokens"))
    assert isinstance(profile, TokenProfile)
    return EngineProfile.of(choose_layout(profile, layout, str(path)))


def choose_layout(profile: TokenProfile, wanted: str | None, source: str) -> Layout:
    layouts = {layout.name: layout for layout in profile.layouts}
    if wanted is None and len(layouts) == 1:
        return profile.layouts[0]
    if wanted is None or wanted not in layouts:
        known = sorted(filter(None, layouts))
        cause = f"there are {len(layouts)} layouts" if wanted is None else f"no layout is called {quote(wanted)}"
        fix = (
            f"choose among {listed(map(quote, known), 20)} with --profile-layout"
            if known
            else "leave out --profile-layout"
        )
        raise InputError(f"{source}: {cause}; {fix}")
    return layouts[wanted]
