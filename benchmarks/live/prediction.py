"""What the simulator expects of each autoscaler on the live load."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

from benchmarks.live import plan
from benchmarks.live.outcome import Outcome
from warmline.api.spec import Spec
from warmline.sim.replay import Contestant, Scenario, replay
from warmline.sim.server import ClusterModel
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


def predict(build: Callable[[], Contestant], load: plan.LoadCurve, cold_start_s: float) -> Prediction:
    trace, cluster = load.trace(), ClusterModel(cold_start_s, scrape_interval_s=plan.SCRAPE_INTERVAL_S)
    outcomes = []
    for seed in SEEDS:
        scenario = Scenario(
            trace,
            plan.SERVER,
            cluster,
            plan.SLO_S,
            initial_replicas=plan.MIN_REPLICAS,
            min_replicas=plan.MIN_REPLICAS,
            max_replicas=plan.MAX_REPLICAS,
            seed=seed,
        )
        result = replay(scenario, build())
        outcomes.append(Outcome(result.attainment, result.gpu_hours * 3600))
    return Prediction(tuple(outcomes))


def simulated_warmline() -> Warmline:
    policy = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": plan.MODEL.name},
        "server": {"type": "triton", "model": plan.MODEL.name},
        "slo": {"latency": plan.SLO, "percentile": plan.PERCENTILE},
        "minWarmReplicas": plan.MIN_REPLICAS,
        "maxReplicas": plan.MAX_REPLICAS,
    }
    return Warmline(Spec.model_validate(policy), plan.TICK_S)
