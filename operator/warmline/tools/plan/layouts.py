"""The layouts that a language model's plan compares, each with its cache and its price, and which is best."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from warmline.errors import InputError, quote
from warmline.sim.llm.model import EngineModel
from warmline.tools.plan.flags import PlanFlags
from warmline.tools.plan.tokens import UNLIMITED_CACHE, TokenPlan
from warmline.tools.profile.engine import choose_layout
from warmline.tools.profile.format import Layout, Profile, TokenProfile
from warmline.tools.replay.cost import HOURS_A_MONTH
from warmline.tools.replay.replica import engine, engine_of, token_profile
from warmline.wording import listed

MAX_LAYOUTS = 64
WHY = "this plan is a language model's"


@dataclass(frozen=True, slots=True)
class Candidate:
    # Empty where there is only one, and it has no name.
    name: str
    # Only layouts of one model compete.
    model: str | None
    engine: EngineModel
    # Of a GPU for an hour.
    price: float | None
    # None where flags give the timings.
    layout: Layout | None = None

    @property
    def kv_cache_tokens(self) -> int | None:
        return self.engine.kv_cache_tokens if self.engine.kv_cache_tokens < UNLIMITED_CACHE else None


def candidates_in(flags: PlanFlags, profile: Profile | None) -> tuple[list[Candidate], list[str]]:
    """With what the user should be told of them. `profile` saves reading it again."""
    if not flags.profile:
        flags.refuse("for use with --profile", "--layout-kv-cache", "--layout-price")
        model, notes = engine(_with_cache(flags, flags.kv_cache_tokens), WHY)
        return [Candidate("", None, model, flags.price)], notes
    profile = token_profile(flags, profile)
    layouts = _chosen(profile, flags)
    names = [layout.name for layout in layouts]
    if flags.gpus_per_replica and len({layout.gpus_per_replica for layout in layouts}) > 1:
        raise InputError("--gpus-per-replica: these layouts differ in it; leave it out, or give --profile-layout")
    caches = _by_layout("--layout-kv-cache", flags.layout_kv_cache, names, (2, 1e8), "N")
    prices = _by_layout("--layout-price", flags.layout_price, names, (0, 1e12), "PRICE")
    if prices and flags.price is None and (unpriced := [name for name in names if name not in prices]):
        raise InputError(f"--layout-price: {quote(unpriced[0])} has no price; give it one, or --price for the rest")

    candidates, notes = [], list(profile.notes)
    for layout in layouts:
        cache = caches.get(layout.name, flags.kv_cache_tokens)
        model, limits = engine_of(_with_cache(flags, cache), profile, layout)
        notes += [note for note in limits if note not in notes]
        price = prices.get(layout.name, flags.price)
        candidates.append(Candidate(layout.name, layout.model or profile.model, model, price, layout))
    if flags.kv_cache_tokens and len(names) - len(caches) > 1:
        notes.append(
            "--kv-cache-tokens is taken for several layouts, though more GPUs leave more room for the cache. "
            "Give each its own with --layout-kv-cache."
        )
    return candidates, notes


def _with_cache(flags: PlanFlags, tokens: float | None) -> PlanFlags:
    return replace(flags, kv_cache_tokens=round(tokens or UNLIMITED_CACHE))


def _chosen(profile: TokenProfile, flags: PlanFlags) -> list[Layout]:
    wanted = flags.profile_layout
    layouts = [layout for layout in profile.layouts if wanted is None or _matches(layout.name, wanted)]
    if len(layouts) > MAX_LAYOUTS:
        raise InputError(
            f"{flags.profile_name}: there are {len(layouts):,} layouts, over the limit of {MAX_LAYOUTS}; "
            "choose some with --profile-layout, where * stands for any text"
        )
    # With none, that lists the names.
    return layouts or [choose_layout(profile, wanted, flags.profile_name)]


def _matches(name: str, pattern: str) -> bool:
    """Only * is special."""
    return fnmatchcase(name, re.sub(r"[\[?]", r"[\g<0>]", pattern))


def _by_layout(
    flag: str, given: Sequence[str] | None, names: Sequence[str], bounds: tuple[float, float], what: str
) -> dict[str, float]:
    """A later value replaces an earlier one."""
    values: dict[str, float] = {}
    for text in given or ():
        pattern, equals, written = text.rpartition("=")
        try:
            value = float(written)
        except ValueError:
            value = math.nan
        if not (equals and bounds[0] <= value <= bounds[1]):
            raise InputError(
                f"{flag}: write LAYOUT={what}, with a number from {bounds[0]:,} to {bounds[1]:,.0f}, not {quote(text)}"
            )
        if not (found := [name for name in names if _matches(name, pattern)]):
            known = listed(list(map(quote, names)), 20)
            raise InputError(f"{flag}: no layout in this plan is called {quote(pattern)}; there are {known}")
        values |= dict.fromkeys(found, value)
    return values


@dataclass(frozen=True, slots=True, eq=False)
class Row:
    candidate: Candidate
    plan: TokenPlan

    @property
    def cost_per_month(self) -> float | None:
        price, gpus = self.candidate.price, self.plan.gpus
        return None if price is None or gpus is None else price * gpus * HOURS_A_MONTH

    @property
    def enough_kv_tokens(self) -> int | None:
        """The most that a replica cached, rounded up to two digits."""
        if self.plan.outcome is None:
            return None
        unit: int = 10 ** max(0, len(str(self.plan.outcome.most_kv_tokens)) - 2)
        return -(-self.plan.outcome.most_kv_tokens // unit) * unit


def in_order(rows: Sequence[Row]) -> list[Row]:
    """Each model's best first.

    One whose cache is not known may have no room for its requests, so it comes after all that are known to hold,
    however cheap it looks. Of equals, the one with most to spare is first.
    """

    def rank(row: Row) -> tuple[str, bool, bool, float, float, float]:
        spare = min(row.plan.outcome.attainments) if row.plan.outcome else 0.0
        is_unsure, gpus = row.candidate.kv_cache_tokens is None, row.plan.gpus
        return row.candidate.model or "", gpus is None, is_unsure, row.cost_per_month or 0.0, gpus or 0.0, -spare

    return sorted(rows, key=rank)


def best_rows(rows: Sequence[Row]) -> list[Row]:
    """One for each model that any layout holds the SLO for."""
    best: dict[str | None, Row] = {}
    for row in in_order(rows):
        if row.plan.outcome:
            best.setdefault(row.candidate.model, row)
    return list(best.values())
