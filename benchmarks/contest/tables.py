"""The results as the manual's tables."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, geometric_mean

from benchmarks.contest.cases import SUMMARIES
from benchmarks.contest.runs import QUICKER_THAN_REFERENCE, ROSTER, USUAL, WARMLINE, Arena, Score
from benchmarks.contest.schedule import (
    DRAWN_ARENAS,
    GENERATED_ARENAS,
    NAMED_ARENAS,
    PEER_KEYS,
    REAL_ARENAS,
    REFERENCE_FIGURES,
    REFERENCE_PEERS,
    SLOWER_SCRAPES,
    Results,
)
from benchmarks.pages import Verdict, markdown_table, verdict_table
from warmline.sim.peers.roster import CLAIRVOYANT


def ratio(results: Results, arena: Arena, contestant: str, target: float | None = None) -> float:
    """GPU-hours as a multiple of the clairvoyant's."""
    yardstick = results.gpu_hours(arena._replace(setting=USUAL), CLAIRVOYANT.key)
    return results.gpu_hours(arena, contestant, target) / yardstick


def _against_best(results: Results, arenas: Iterable[Arena]) -> list[float]:
    return [results.gpu_hours(arena, WARMLINE) / results.best_peer(arena)[1] for arena in arenas]


def _least_attainment(results: Results, arenas: Iterable[Arena]) -> float:
    return min(score.attainment for arena in arenas for score in results.of(arena, WARMLINE))


def _percent(share: float) -> str:
    # Rounded down, so that a miss never reads as 99.00%.
    return f"{int(share * 10_000 + 1e-9) / 100:.2f}%"


def _names(arena: Arena) -> list[str]:
    return [arena.case, f"{arena.cold_start_s} s"]


def verdicts(results: Results) -> list[Verdict]:
    least, against_best = _least_attainment(results, REAL_ARENAS), _against_best(results, REAL_ARENAS)
    mean, against_clairvoyant = (
        geometric_mean(against_best),
        geometric_mean(ratio(results, a, WARMLINE) for a in REAL_ARENAS),
    )
    recurring, bursty, bursty_on_means = (
        _least_attainment(results, (arena for arena in GENERATED_ARENAS if arena.case == case))
        for case in ("recurring-spikes", "bursts-summaries", "bursts")
    )
    return [
        ("Within the SLO, worst case and seed", "at least 99%", _percent(least), least >= 0.99),
        ("GPU-hours against each case's best peer", "at most 1.00", f"{mean:.3f}", mean <= 1),
        ("The same, worst case", "at most 1.10", f"{max(against_best):.3f}", max(against_best) <= 1.1),
        (
            "GPU-hours against the clairvoyant",
            "at most 1.12",
            f"{against_clairvoyant:.3f}",
            against_clairvoyant <= 1.12,
        ),
        ("Recurring spikes, once seen twice", "at least 99%", _percent(recurring), recurring >= 0.99),
        ("Bursts, with summaries on", "at least 99%", _percent(bursty), bursty >= 0.99),
        ("Bursts, without summaries", "at least 99%", _percent(bursty_on_means), bursty_on_means >= 0.99),
        *_fleet_verdicts(results, "Named fleets", NAMED_ARENAS),
        *_fleet_verdicts(results, "Drawn fleets", DRAWN_ARENAS),
    ]


def _fleet_verdicts(results: Results, title: str, arenas: Sequence[Arena]) -> Iterable[Verdict]:
    for has_summaries, metrics, most, worst in ((False, "default metrics", 1.15, 1.5), (True, "summaries", 1.05, 1.25)):
        chosen = [arena for arena in arenas if arena.case.endswith(SUMMARIES) == has_summaries]
        least, costs = _least_attainment(results, chosen), _against_best(results, chosen)
        mean = geometric_mean(costs)
        yield f"{title}, {metrics}: within the SLO, worst case", "at least 99%", _percent(least), least >= 0.99
        target, result = f"at most {most:.2f}, worst {worst:.2f}", f"{mean:.3f}, worst {max(costs):.3f}"
        yield "Their GPU-hours against the best peer", target, result, mean <= most and max(costs) <= worst


def warmline_table(scores: Mapping[Arena, Score], best_peers: Mapping[Arena, tuple[str, float]]) -> str:
    """One run of Warmline on each case, against the key and the GPU-hours of its best peer."""
    costs = {arena: score.gpu_hours / best_peers[arena][1] for arena, score in scores.items()}
    rows = [
        [
            *_names(arena),
            _percent(score.attainment) + " (misses)" * (score.attainment < 0.99),
            "none" if score.estimated is None else _percent(score.estimated),
            _percent(score.true_for_estimate or 0),
            str(score.most_replicas),
            ROSTER[best_peers[arena][0]].title,
            f"{costs[arena]:.3f}",
        ]
        for arena, score in scores.items()
    ]
    held = f"{sum(score.attainment >= 0.99 for score in scores.values())} of {len(scores)} hold"
    header = ["case", "cold start", "within the SLO", "own estimate", "truth", "most replicas", "best peer"]
    total = ["all", "", held, "", "", "", "", f"{geometric_mean(costs.values()):.3f}"]
    return markdown_table([*header, "GPU-h against it"], [*rows, total])


def _fleets(results: Results, arenas: Sequence[Arena]) -> str:
    scores = {arena: results.of(arena, WARMLINE)[0] for arena in arenas}
    return warmline_table(scores, {arena: results.best_peer(arena) for arena in arenas})


def _costs(results: Results, arenas: Sequence[Arena]) -> str:
    def cell(arena: Arena, peer: str) -> str:
        return f"{ratio(results, arena, peer):.2f}" + ("" if results.holds(arena, peer) else " (misses)")

    rows = [
        [
            *_names(arena),
            f"{results.gpu_hours(arena, CLAIRVOYANT.key):.0f}",
            f"**{ratio(results, arena, WARMLINE):.2f}**"
            + ("" if _least_attainment(results, [arena]) >= 0.99 else " (misses)"),
            *(cell(arena, peer) for peer in PEER_KEYS),
        ]
        for arena in arenas
    ]
    if arenas == REAL_ARENAS:
        means = {key: geometric_mean(ratio(results, arena, key) for arena in arenas) for key in (WARMLINE, *PEER_KEYS)}
        one_target = [
            geometric_mean(ratio(results, a, peer, results.one_target(peer)) for a in arenas) for peer in PEER_KEYS
        ]
        own = f"**{means.pop(WARMLINE):.2f}**"
        rows.append(["mean", "", "", own, *(f"{mean:.2f}" for mean in means.values())])
        rows.append(["mean, one target", "", "", own, *(f"{mean:.2f}" for mean in one_target)])
    return markdown_table(
        ["case", "cold start", "clairvoyant GPU-h", "Warmline", *(ROSTER[key].title for key in PEER_KEYS)], rows
    )


def _attainments(results: Results) -> str:
    rows = []
    for arena in (*REAL_ARENAS, *GENERATED_ARENAS):
        scores, (best, best_gpu_hours) = results.of(arena, WARMLINE), results.best_peer(arena)
        rows.append(
            [
                *_names(arena),
                _percent(min(score.attainment for score in scores)),
                _percent(min(score.worst_hour for score in scores)),
                _percent(fmean(score.estimated or 0 for score in scores)),
                _percent(fmean(score.true_for_estimate or 0 for score in scores)),
                ROSTER[best].title,
                _percent(min(score.worst_hour for score in results.of(arena, best))),
                f"{results.gpu_hours(arena, WARMLINE) / best_gpu_hours:.3f}",
            ]
        )
    header = ["case", "cold start", "within the SLO", "worst hour", "own estimate", "truth", "best peer"]
    return markdown_table([*header, "its worst hour", "GPU-h against it"], rows)


def _scrapes(results: Results) -> str:
    rows = []
    for setting in SLOWER_SCRAPES:
        arenas = [arena._replace(setting=setting) for arena in REAL_ARENAS]
        against_best = _against_best(results, arenas)
        rows.append(
            [
                setting.replace("s", " s"),
                _percent(_least_attainment(results, arenas)),
                f"{geometric_mean(ratio(results, arena, WARMLINE) for arena in arenas):.3f}",
                f"{geometric_mean(against_best):.3f}",
                f"{max(against_best):.3f}",
            ]
        )
    return markdown_table(
        ["scrapes", "within the SLO, worst case", "against clairvoyant", "against the best peer", "worst case"], rows
    )


def _reference(results: Results) -> str:
    def gpu_hours(arena: Arena, key: str) -> float:
        return results.gpu_hours(arena if key in QUICKER_THAN_REFERENCE else arena._replace(setting=USUAL), key)

    rows = []
    for arena, (yardstick, *multiples) in REFERENCE_FIGURES.items():
        expected = zip((CLAIRVOYANT.key, *REFERENCE_PEERS), (1, *multiples), strict=True)
        rows.append(
            [
                *_names(arena),
                *(f"{gpu_hours(arena, key) / (times * yardstick) - 1:+.1%}" for key, times in expected),
            ]
        )
    return markdown_table(
        ["case", "cold start", *(ROSTER[key].title for key in (CLAIRVOYANT.key, *REFERENCE_PEERS))], rows
    )


def all_tables(results: Results) -> dict[str, str]:
    return {
        "targets": verdict_table(verdicts(results)),
        "real": _costs(results, REAL_ARENAS),
        "generated": _costs(results, GENERATED_ARENAS),
        "named": _fleets(results, NAMED_ARENAS),
        "drawn": _fleets(results, DRAWN_ARENAS),
        "attainment": _attainments(results),
        "scrapes": _scrapes(results),
        "reference": _reference(results),
    }
