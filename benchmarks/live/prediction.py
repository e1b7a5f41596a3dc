"""What the simulator expects of each autoscaler on the live load."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from benchmarks.live import plan
from benchmarks.live.outcome import Outcome
from e2e.testbed.model import Model
from warmline.api.spec import Spec
from warmline.sim.replay import Contestant, Scenario, replay
from warmline.sim.server import ClusterModel, ServerModel, SpeedChange
from warmline.sim.warmline_contestant import Warmline

SEEDS = range(10)


@dataclass(frozen=True)
class Prediction:
    """An outcome for each seed."""

    outcomes: tuple[Outcome, ...]

    @property
    def mean(self) -> Outcome:
        return Outcome(
            fmean(outcome.attainment for outcome in self.outcomes),
            fmean(outcome.replica_seconds for outcome in self.outcomes),
        )


def simulated_server(model: Model) -> ServerModel:
    times_s = tuple(model.batch_s(size) for size in range(1, model.max_batch_size + 1))
    return ServerModel(
        model.alpha_s,
        model.beta_s,
        model.max_batch_size,
        model.instances,
        summaries=model.summaries,
        batch_times_s=times_s,
        gap_s=model.gap_s,
    )


def predict(build: Callable[[], Contestant], case: plan.Case, cold_start_s: float) -> Prediction:
    trace, cluster = case.load.trace(), ClusterModel(cold_start_s, scrape_interval_s=case.scrape_interval_s)
    changes = (SpeedChange(case.rollout.at_s, case.rollout.slowdown, is_rollout=True),) if case.rollout else ()
    outcomes = []
    for seed in SEEDS:
        scenario = Scenario(
            trace,
            simulated_server(case.model),
            cluster,
            plan.SLO_S,
            initial_replicas=case.min_replicas,
            min_replicas=case.min_replicas,
            max_replicas=plan.MAX_REPLICAS,
            seed=seed,
            changes=changes,
        )
        result = replay(scenario, build())
        outcomes.append(Outcome(result.attainment, result.gpu_hours * 3600))
    return Prediction(tuple(outcomes))


def simulated_warmline(case: plan.Case) -> Warmline:
    policy = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": case.model.name},
        "server": {"type": "triton", "model": case.model.name},
        "slo": {"latency": plan.SLO, "percentile": plan.PERCENTILE},
        "minWarmReplicas": case.min_replicas,
        "maxReplicas": plan.MAX_REPLICAS,
    }
    return Warmline(Spec.model_validate(policy), plan.TICK_S)
