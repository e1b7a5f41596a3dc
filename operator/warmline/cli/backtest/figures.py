"""A backtest as JSON."""

import numpy as np

from warmline.cli.backtest.answer import is_estimate
from warmline.cli.backtest.notes import Basis
from warmline.core.latency import targets_s
from warmline.kube.cluster import spell
from warmline.tools.backtest.backtest import Backtest, Outcome
from warmline.tools.backtest.trust import Trust
from warmline.wording import format_time


def figures_of(backtest: Backtest, trust: Trust, basis: Basis) -> dict[str, object]:
    setup, price = backtest.setup, basis.flags.price
    record, slo = setup.record, setup.spec.slo

    def of(outcome: Outcome) -> dict[str, object]:
        return {
            "gpu_hours": outcome.gpu_hours,
            "cost": None if price is None else outcome.gpu_hours * price,
            "mean_replicas": float(np.nanmean(outcome.replicas)),
            "attainment": outcome.attainment,
            "meets_slo": outcome.attainment >= slo.percentile / 100,
        }

    return {
        "simulated": True,
        "workload": spell(basis.subject.target),
        "namespace": basis.subject.namespace,
        "server_type": setup.spec.server.type,
        "model": setup.spec.server.model,
        "slo_s": slo.latency_s,
        "objectives": [{"name": name, "target_s": target_s} for name, target_s in targets_s(slo).items()],
        "percentile": slo.percentile,
        "start": format_time(record.start_s),
        "end": format_time(record.start_s + record.length_s),
        "gaps_s": int((~record.is_known).sum()) * record.step_s,
        "requests": round(float(record.requests.sum())),
        "cold_start_s": setup.cold_start_s,
        "gpus_per_replica": setup.gpus_per_replica,
        "recorded": of(backtest.recorded) | {"attainment_is_estimate": is_estimate(backtest)},
        "replays": [
            of(outcome) | {"capacity_rps": end.capacity_requests_per_s, "as_ran_attainment": as_ran.attainment}
            for end, outcome, as_ran in zip(setup.replicas.ends, backtest.warmline, backtest.as_ran, strict=True)
        ],
        "saving": {"least_share": backtest.savings[0], "most_share": backtest.savings[-1]},
        "trust": {
            "verdict": trust.verdict,
            "latency_error": trust.fidelity.error,
            "busiest_latency_error": trust.fidelity.busiest_error,
            "caveats": list(trust.caveats),
        },
    }
