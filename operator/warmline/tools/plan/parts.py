"""What every kind of plan ends with: its cost and its policy."""

from dataclasses import replace

from warmline.tools.plan.flags import PlanFlags
from warmline.tools.plan.policy import MOST_REPLICAS, as_yaml, policy_for, slo_of
from warmline.tools.policy_file import Policy
from warmline.tools.replay.replica import Replica
from warmline.tools.report.answer import Answer, Section

# A twelfth of a year, as clouds bill it.
HOURS_A_MONTH = 730
_UNNAMED = "model"


def cost_of_fixed(gpus: float, price: float | None) -> Answer:
    gpu_hours = gpus * HOURS_A_MONTH
    words = f"{gpus:,g} x {HOURS_A_MONTH} hours = {gpu_hours:,.0f} GPU-hours"
    facts = [("A month", words if price is None else f"{words}, or {gpu_hours * price:,.2f} at {price:,g} each")]
    figures = {
        "gpus": gpus,
        "gpu_hours_per_month": gpu_hours,
        "cost_per_month": None if price is None else gpu_hours * price,
    }
    return Answer("", [Section("Cost", facts=facts)], figures)


def policy_of(flags: PlanFlags, replica: Replica | None, min_warm_replicas: int, max_replicas: int) -> Policy:
    """For a language model if there is no `replica`."""
    model = flags.model or (replica.profile.model if replica and replica.profile else None) or flags.name or _UNNAMED
    return policy_for(
        flags.name or model,
        slo_of(flags.percentile, flags.slo_s, flags.ttft_s, flags.tpot_s),
        min_warm_replicas=min_warm_replicas,
        max_replicas=max_replicas,
        server=replica.server if replica else None,
        server_type="triton" if replica else flags.server_type,
        model=model,
        cold_start_s=flags.cold_start_s,
    )


def with_policy_shown(answer: Answer) -> Answer:
    if not answer.policies:
        return answer
    is_unnamed = any(policy.name == _UNNAMED for policy in answer.policies)
    text = ["Give --name for your Deployment's name, and --model if the model's differs."] * is_unnamed
    if "min_warm_replicas" not in answer.figures:
        text.append("minWarmReplicas keeps the planned count. Lower it for a load that is often less.")
    if any(policy.spec.min_warm_replicas == MOST_REPLICAS for policy in answer.policies):
        text.append(f"A policy takes {MOST_REPLICAS:,} replicas at most: share a larger fleet among several workloads.")
    section = Section("Policy" if len(answer.policies) == 1 else "Policies", text, code=as_yaml(answer.policies))
    return replace(answer, sections=[*answer.sections, section])
