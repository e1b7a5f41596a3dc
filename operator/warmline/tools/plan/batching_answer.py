"""`warmline plan --advise-batching`: the settings to use, and what dropping doomed requests would gain."""

import math

from warmline.tools.plan.batching import Advice, Setting, advise_batching
from warmline.tools.plan.batching_config import config_lines
from warmline.tools.plan.dropping import Dropping, Way, compare_dropping
from warmline.tools.plan.figures import figure, number_text, outcome_cells, outcome_header, outcome_json, time_text
from warmline.tools.plan.flags import PlanFlags
from warmline.tools.plan.rate import load_of, service_of
from warmline.tools.plan.steady import Slo
from warmline.tools.replay.replica import Replica
from warmline.tools.report.answer import Answer, Chart, Section, Series
from warmline.wording import format_count, format_rate, significant

_HOW_TO_APPLY = "Change only these settings in config.pbtxt, and keep the rest. The count of instances is for each GPU:"
_WAYS: dict[Way, str] = {
    "never": "never",
    "late": "late: once it cannot be in time",
    "early": "early: to keep batches whole",
    "queue_timeout": "Triton's queue timeout",
}


def answer(flags: PlanFlags, replica: Replica) -> Answer:
    service, load = service_of(flags, replica), load_of(flags)
    is_overridden = flags.alpha_s is not None and flags.beta_s is not None
    advice = advise_batching(service, load, None if is_overridden else replica.profile)
    if advice.advised is None:
        section = Section("Batching", ["No batching settings hold this SLO."])
        return Answer("", [section], {"batching": None, "dropping": None})
    dropping = compare_dropping(service.with_server(advice.advised.server), load, round(advice.advised.replicas))
    sections = [
        _advice_section(advice, advice.advised, service.slo),
        *([_dropping_section(dropping)] if dropping else []),
    ]
    figures = {"batching": _advice_json(advice, advice.advised), "dropping": dropping and _dropping_json(dropping)}
    return Answer("", sections, figures)


def _advice_section(advice: Advice, advised: Setting, slo: Slo) -> Section:
    present = advice.current
    rows = {"present, advised" if advised.server == present.server else "present": present}
    simpler = [step for step in advice.steps[:-1] if step.replicas < present.replicas]
    rows |= {f"simpler {number}": step for number, step in enumerate(simpler, 1)}
    if advised.server != present.server:
        rows["advised"] = advised
    table = [["", "Max batch", "Delay", "Instances", *outcome_header(slo)]]
    for name, (server, outcome) in rows.items():
        settings = [str(server.max_batch), time_text(server.max_queue_delay_s), str(server.instances)]
        table.append([name, *settings, *(outcome_cells(outcome) if outcome else ["none", *"-----"])])
    sized = {name: setting.replicas for name, setting in rows.items() if setting.outcome}
    chart = Chart("Replicas by setting", "", "replicas", [Series("replicas", [*sized], [*sized.values()], "bars")])
    text = [_verdict(advice, advised), *_cautions(advice, advised), _HOW_TO_APPLY]
    return Section("Batching", text, table=table, code=config_lines(advised.server), charts=[chart] * (len(sized) > 1))


def _verdict(advice: Advice, advised: Setting) -> str:
    tried, saved = f"Of {advice.settings_tried} settings", advice.current.replicas - advised.replicas
    if advice.current.replicas == 1:
        tried = "Of all settings"
    elif advised.replicas == 1:
        tried = "Of those tried"
    if advised.server == advice.current.server:
        return f"{tried}, none saves a replica: keep the present ones."
    if saved == 0:
        is_unmeasured = advice.current.server.max_batch > (advice.measured_batch or math.inf)
        merit = "keep to what the profile measured" if is_unmeasured and not advice.is_past_profile else "are simpler"
        return f"{tried}, none saves a replica, but these do as well as the present ones and {merit}."
    gain = (
        "hold the SLO, which the present ones do not" if saved == math.inf else f"save {format_count(saved, 'replica')}"
    )
    slowdown = f" and --concurrent-slowdown {advised.server.concurrent_slowdown:g}" * (advised.server.instances > 1)
    return (
        f"{tried}, the advised are the simplest that need the fewest replicas. They {gain}. Plan again with them"
        f"{slowdown} for their cost and policy."
    )


def _cautions(advice: Advice, advised: Setting) -> list[str]:
    cautions = [
        f"A batch is taken to run {advised.server.concurrent_slowdown * 100:g}% longer for each other that runs "
        "beside it (--concurrent-slowdown)."
    ]
    if advised.server.instances > 1:
        cautions[0] += " The advice rests on that, so measure it. Each instance also needs GPU memory of its own."
    if advised.outcome and not advised.outcome.surely_holds and advised.server != advice.current.server:
        cautions.append("Whether they hold on that count is too close to call, so allow for one replica more.")
    if advised.server.max_batch > advice.current.server.max_batch:
        cautions.append(
            f"The model, its engine and the GPU's memory must allow batches of {advised.server.max_batch}."
            + (" Their time is from alpha and beta, so measure it." if advice.measured_batch is None else "")
        )
    if advice.current.server.preferred_batches and not advised.server.preferred_batches:
        cautions.append("Take preferred_batch_size out: the advised settings have none.")
    if advice.is_past_profile:
        cautions.append(
            f"The profile measured batches only up to {advice.measured_batch}. Profile batches of "
            f"{advised.server.max_batch} before relying on this."
        )
    return cautions


def _advice_json(advice: Advice, advised: Setting) -> dict[str, object]:
    return {
        **_setting_json(advised),
        "config_pbtxt": config_lines(advised.server),
        "concurrent_slowdown": advised.server.concurrent_slowdown,
        "is_past_profile": advice.is_past_profile,
        "present": _setting_json(advice.current) | {"at_advised_replicas": outcome_json(advice.current_at_advised)},
    }


def _setting_json(setting: Setting) -> dict[str, object]:
    return {
        "max_batch_size": setting.server.max_batch,
        "max_queue_delay_s": figure(setting.server.max_queue_delay_s),
        "instances": setting.server.instances,
        "replicas": round(setting.replicas) if setting.outcome else None,
        "predicted": outcome_json(setting.outcome),
    }


def _dropping_section(dropping: Dropping) -> Section:
    nearest, overload = dropping.nearest, f"{number_text(dropping.overload_rps)} req/s"
    table = [["Dropping", "Holds the SLO to", f"In SLO at {overload}", "Batch there"]]
    for way, (capacity_rps, overloaded) in dropping.ways.items():
        held = format_rate(significant(capacity_rps, 3)) if capacity_rps else "-"
        table.append([_WAYS[way], held, f"{overloaded.attainment:.0%}", outcome_cells(overloaded)[-1]])
    in_time = [100 * outcome.overloaded.attainment for outcome in dropping.ways.values()]
    names = [way.replace("_", " ") for way in dropping.ways]
    chart = Chart(
        f"One replica at {overload}", "dropping", "% within the SLO", [Series("in SLO", names, in_time, "bars")]
    )
    text = (
        "A dropped request is a miss, so dropping pays most in an overload. Triton cannot drop early. It comes nearest "
        f"with a queue timeout of {time_text(nearest.timeout_s)}, which leaves time for a whole batch of "
        f"{nearest.max_batch}. Try it at your usual load too: with a timeout, Triton can miss more than this."
    )
    title = f"Dropping doomed requests, on one replica with batches of up to {nearest.max_batch}"
    return Section(title, [text], table=table, code=config_lines(nearest), charts=[chart])


def _dropping_json(dropping: Dropping) -> dict[str, object]:
    return {
        "max_batch_size": dropping.nearest.max_batch,
        "queue_timeout_s": dropping.nearest.timeout_s,
        "config_pbtxt": config_lines(dropping.nearest),
        "overload_rps": figure(dropping.overload_rps),
        **{
            way: {
                "capacity_rps": figure(capacity_rps or None),
                "overload_attainment": figure(overloaded.attainment),
                "overload_dropped_share": figure(overloaded.dropped_share),
                "overload_mean_batch": figure(overloaded.mean_batch),
            }
            for way, (capacity_rps, overloaded) in dropping.ways.items()
        },
    }
