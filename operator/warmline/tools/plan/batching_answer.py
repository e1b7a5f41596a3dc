"""`warmline plan --advise-batching`: the settings to use, and what dropping late requests would gain."""

import math

from warmline.sim.server import ServerModel
from warmline.tools.plan.batching import (
    NETWORK_SHARE,
    Advice,
    Dropping,
    Setting,
    Way,
    advise_batching,
    compare_dropping,
)
from warmline.tools.plan.steady import Load, Service, Slo
from warmline.tools.plan.text import figure, number_text, outcome_cells, outcome_header, outcome_json, time_text
from warmline.tools.profile.format import BatchProfile
from warmline.tools.report.answer import Answer, Section
from warmline.wording import format_count, format_rate, significant

_HOW_TO_APPLY = "Change only these settings in config.pbtxt, and keep the rest. The count of instances is for each GPU:"
_WAYS: dict[Way, str] = {
    "never": "never",
    "late": "late: when it is too late",
    "early": "early: to keep batches full",
    "queue_timeout": "Triton's queue timeout",
}


def answer(service: Service, load: Load, profile: BatchProfile | None) -> Answer:
    """Its headline goes after the plan's. `profile` is the one that the server's times come from, if any."""
    advice = advise_batching(service, load, profile)
    if (advised := advice.advised) is None:
        return Answer("No other batching settings hold it.", figures={"batching": None, "dropping": None})
    dropping = compare_dropping(service.with_server(advised.server), load, round(advised.replicas))
    sections = [_advice_section(advice, advised, service.slo), *([_dropping_section(dropping)] if dropping else [])]
    figures = {"batching": _advice_json(advice, advised), "dropping": dropping and _dropping_json(dropping)}
    headline = "No other batching settings save a replica."
    if advised.replicas < advice.current.replicas:
        headline = f"With the advised batching settings, {format_count(advised.replicas, 'replica')} would hold it."
    return Answer(headline, sections, figures)


def _advice_section(advice: Advice, advised: Setting, slo: Slo) -> Section:
    is_kept = advised.server == advice.current.server
    rows = {"present, advised": advised} if is_kept else {"present": advice.current, "advised": advised}
    table = [["", "Max batch", "Delay", "Instances", *outcome_header(slo)]]
    for name, (server, outcome) in rows.items():
        settings = [str(server.max_batch), time_text(server.max_queue_delay_s), str(server.instances)]
        table.append([name, *settings, *(outcome_cells(outcome) if outcome else ["none", *"-----"])])
    if is_kept:
        return Section("Batching", ["Keep the present settings.", *_cautions(advice, advised)], table=table)
    text = [_verdict(advice, advised), *_cautions(advice, advised), _HOW_TO_APPLY]
    return Section("Batching", text, table=table, code=_config_lines(advised.server))


def _verdict(advice: Advice, advised: Setting) -> str:
    if advised.replicas == advice.current.replicas:
        is_unmeasured = advice.current.server.max_batch > (advice.measured_batch or math.inf)
        merit = "keep to what the profile measured" if is_unmeasured and not advice.is_past_profile else "are simpler"
        return f"The advised settings do as well as the present ones, and {merit}."
    slowdown = f" and --concurrent-slowdown {advised.server.concurrent_slowdown:g}" * (advised.server.instances > 1)
    return (
        f"Of {advice.settings_tried} settings tried, the advised are the simplest that need the fewest replicas. "
        f"Plan again with them{slowdown} for their cost and policy."
    )


def _cautions(advice: Advice, advised: Setting) -> list[str]:
    cautions = [
        f"A batch is assumed to take {advised.server.concurrent_slowdown * 100:g}% longer for each other batch that "
        "runs beside it (--concurrent-slowdown)."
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
        "config_pbtxt": _config_lines(advised.server),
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
    table = [["Dropping", "Capacity", f"In SLO at {overload}", "Mean batch"]]
    for way, (capacity_rps, overloaded) in dropping.ways.items():
        held = format_rate(significant(capacity_rps, 3)) if capacity_rps else "-"
        table.append([_WAYS[way], held, f"{overloaded.attainment:.0%}", outcome_cells(overloaded)[-1]])
    text = (
        "Capacity is the highest rate that holds the SLO. A dropped request is a miss, so dropping helps most in an "
        f"overload. Triton cannot drop early. It comes nearest with a queue timeout of {time_text(nearest.timeout_s)}, "
        f"which leaves time for a batch of {nearest.max_batch}, and {NETWORK_SHARE:.0%} of the SLO for the network."
    )
    title = f"Dropping late requests, on one replica with batches of up to {nearest.max_batch}"
    return Section(title, [text], table=table, code=_config_lines(nearest))


def _dropping_json(dropping: Dropping) -> dict[str, object]:
    return {
        "max_batch_size": dropping.nearest.max_batch,
        "queue_timeout_s": dropping.nearest.timeout_s,
        "config_pbtxt": _config_lines(dropping.nearest),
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


def _config_lines(server: ServerModel) -> str:
    """No `kind` is named, so that Triton uses the GPUs if there are any."""
    batcher = [f"max_queue_delay_microseconds: {round(server.max_queue_delay_s * 1e6)}"]
    if server.preferred_batches:
        batcher.append(f"preferred_batch_size: [ {', '.join(map(str, server.preferred_batches))} ]")
    policy = [f"max_queue_size: {server.max_queue_size}"] if server.max_queue_size else []
    if server.has_queue_policy and server.timeout_s < math.inf:
        policy += ["timeout_action: REJECT", f"default_timeout_microseconds: {round(server.timeout_s * 1e6)}"]
    if policy:
        batcher.append(f"default_queue_policy {{ {' '.join(policy)} }}")
    return "\n".join(
        [
            f"max_batch_size: {server.max_batch}",
            "dynamic_batching {",
            *(f"  {line}" for line in batcher),
            "}",
            f"instance_group [ {{ count: {server.instances} }} ]",
            "",
        ]
    )
