"""Work outside the GPU, in words."""

from warmline.tools.plan.figures import number_text, time_text
from warmline.tools.plan.fixed_rate import HostPlan, RatePlan
from warmline.tools.report.answer import Section
from warmline.wording import format_count


def host_sections(plan: RatePlan) -> list[Section]:
    if plan.host is None:
        return []
    host, facts = plan.service.host, []
    if host.cpu_s:
        rate, busy = number_text(plan.load.requests_per_s), number_text(plan.host.busy_cores)
        facts.append(("CPU", f"{rate} req/s x {time_text(host.cpu_s)} = {busy} busy cores"))
        facts += [("Cores", cores)] if (cores := _cores(plan, plan.host)) else []
    if host.serial_s:
        facts.append(("Serial", f"1 / {time_text(host.serial_s)} = {number_text(host.serial_limit_rps)} req/s at most"))
    if plan.host.limit_rps:
        limit, useful = (
            f"the fleet cannot pass {number_text(plan.host.limit_rps)} req/s",
            plan.host.most_useful_replicas,
        )
        facts.append(
            ("Limit", limit + (f", so more GPUs stop helping at {format_count(useful, 'replica')}" if useful else ""))
        )
    return [Section("Outside the GPU", facts=facts)]


def _cores(plan: RatePlan, found: HostPlan) -> str:
    host = plan.service.host
    if found.cores_per_replica:
        return f"each replica needs {found.cores_per_replica:,} for the count to hold"
    if host.cores_per_replica:
        cores, each = host.cores_per_replica, " a replica"
    elif host.total_cores:
        cores, each = host.total_cores, " in all"
    else:
        return ""
    working = f"{cores:,}{each} / {time_text(host.cpu_s)} = {number_text(cores / host.cpu_s)} req/s at most"
    ample = found.replicas_with_ample_cores
    if ample and (plan.replicas is None or ample < plan.replicas):
        return f"{working}. With enough cores, {format_count(ample, 'replica')} would do"
    return working
