"""One policy's way from signals to a scale write."""

from dataclasses import dataclass, field, replace

from warmline.api.reasons import ConditionType, Reason
from warmline.api.spec import Mode, Spec
from warmline.controller.budgets.ledgers import Budgets, Seat
from warmline.controller.index import Index
from warmline.controller.learning.history import HistoryLoader
from warmline.controller.learning.state import Learning
from warmline.controller.outcome import Decided, Fault, Finding, Outcome
from warmline.controller.policy import Policy
from warmline.controller.settings import Settings
from warmline.controller.target.drain import check_drain, longest_request_s, steer_scale_down
from warmline.controller.target.gpu_findings import gpu_findings
from warmline.controller.target.reader import Target, TargetReader, with_rights_hint
from warmline.controller.target.resets import Resets
from warmline.controller.target.rivals import Rivals
from warmline.controller.tick.waking import Waking
from warmline.core.decide import State
from warmline.core.decision import Decision
from warmline.core.observation import Observation
from warmline.kube.client import KubeClient, PolicyRef, Workload
from warmline.kube.transport import KubeError
from warmline.saved.codec import subject_of
from warmline.signals.collector import Signals


@dataclass(frozen=True, slots=True)
class Services:
    """What all policies share."""

    settings: Settings
    kube: KubeClient
    index: Index
    rivals: Rivals
    history: HistoryLoader
    waking: Waking = field(default_factory=Waking)
    budgets: Budgets = field(default_factory=Budgets)


class Scaler:
    def __init__(self, services: Services, policy: PolicyRef) -> None:
        self._services = services
        self._target = TargetReader(services.kube, services.index, policy)
        self._resets = Resets()
        self._resets_generation = 0
        self._has_led = False
        self._seat: Seat | None = None
        self.learning: Learning | None = None

    def close(self) -> None:
        if self.learning is not None:
            self.learning.history.cancel()

    def tick(self, policy: Policy, signals: Signals, now_s: float, *, leads: bool) -> Outcome | None:
        """None if the policy or the target changed meanwhile. The next tick then decides again."""
        self._seat = self._services.budgets.seat(policy, self._services.index, leads=leads)
        if self._seat and leads and not self._has_led:
            # The last leader may have ordered replicas that do not show in the pods yet.
            self._target.forget()
        outcome = self._tick(policy, signals, now_s, leads)
        if self._seat and isinstance(outcome, Fault):
            self._seat.freeze(holds_nothing=outcome.reason is Reason.TARGET_NOT_FOUND)
        return outcome

    def _tick(self, policy: Policy, signals: Signals, now_s: float, leads: bool) -> Outcome | None:
        spec = policy.spec
        if isinstance(spec, str):
            return Fault(Reason.INVALID_POLICY, spec)
        target = self._target.read(spec.scale_target_ref)
        if isinstance(target, Fault):
            return target
        learning = self._prepare_learning(policy, spec, target, now_s, leads)
        decided, state = self._decide(policy, spec, target, signals, learning, now_s)
        if not (leads and _calls_for_write(spec, decided)):
            learning.keep(state)
            return decided

        # What is written is decided from what the API server says now, not from what was remembered of it.
        if not target.is_fresh:
            target = self._target.read_afresh(spec.scale_target_ref)
            if isinstance(target, Fault):
                return target
        try:
            decided, state = self._decide(policy, spec, target, signals, learning, now_s, afresh=True)
            return self._write(policy, spec, target, decided) if _calls_for_write(spec, decided) else decided
        except KubeError as error:
            return replace(decided, write_error=with_rights_hint(error))
        finally:
            learning.keep(state)

    def _prepare_learning(self, policy: Policy, spec: Spec, target: Target, now_s: float, leads: bool) -> Learning:
        pods = [record.pod for record in target.pods]
        if self.learning is None or self.learning.subject != subject_of(spec):
            self.close()
            history = self._services.history.open(policy.ref.namespace)
            self.learning = Learning(spec, policy.status.saved_state, pods, history)
        elif leads and not self._has_led:
            self.learning.take_over(policy.status.saved_state, pods)
        self._has_led = leads
        self.learning.take_in_history(spec, pods, now_s)
        return self.learning

    def _decide(
        self,
        policy: Policy,
        spec: Spec,
        target: Target,
        signals: Signals,
        learning: Learning,
        now_s: float,
        *,
        afresh: bool = False,
    ) -> tuple[Decided, State]:
        services = self._services
        sole_writer = self._find_rival(policy, spec, target, afresh)
        observation = self._observe(policy, spec, target, signals, sole_writer)
        decision, state = learning.decide(spec, observation, now_s)
        # The claim comes out of the decision, and its answer must not wait for the next tick.
        if self._seat and (grant := self._seat.claim(target, decision.claim)) != observation.grant:
            decision, state = learning.decide(spec, replace(observation, grant=grant), now_s)
        findings = {
            ConditionType.SOLE_WRITER: sole_writer,
            ConditionType.DRAINS_CLEANLY: check_drain(target.pods, longest_request_s(spec, decision)),
            **gpu_findings(spec, decision, steers=services.settings.steer_scale_down),
            **services.waking.findings(policy, spec, decision),
            **services.budgets.findings(policy, decision),
            **learning.findings,
        }
        return Decided(decision, findings=findings, held_gpus=target.held_gpus), state

    def _observe(
        self, policy: Policy, spec: Spec, target: Target, signals: Signals, sole_writer: Finding
    ) -> Observation:
        pods, doubt = signals.observe(policy.ref.namespace, spec.server, [record.pod for record in target.pods])
        return Observation(
            target.scale.replicas,
            pods,
            self._services.settings.tick_s,
            doubt,
            rival=sole_writer.message if sole_writer.status == "False" and spec.mode is Mode.ACTIVE else None,
            gpus_per_replica=target.gpus_per_replica,
            wake=self._services.waking.reading(policy, spec),
            grant=self._seat.last_grant(target) if self._seat else None,
        )

    def _find_rival(self, policy: Policy, spec: Spec, target: Target, afresh: bool) -> Finding:
        now_s = self._services.index.now_s()
        if policy.generation != self._resets_generation:
            self._resets, self._resets_generation = Resets(), policy.generation
        self._resets.note_count(target.scale.replicas, _templates(target), now_s)
        workload = Workload.of(spec.scale_target_ref)
        return self._services.rivals.find(policy, workload, self._resets.fight(now_s), afresh=afresh)

    def _write(self, policy: Policy, spec: Spec, target: Target, decided: Decided) -> Decided | None:
        kube, decision = self._services.kube, decided.decision
        # The watch lags, and a policy that was just paused or deleted must not get one more write.
        generation = kube.get_generation(policy.ref)
        if generation is None:
            self._services.index.forget_policy(policy.ref)
        if generation != policy.generation:
            return None
        if decision.desired_replicas > decision.current_replicas and not self._take_gpus(policy, decision):
            return None
        is_deployment = Workload.of(spec.scale_target_ref).is_deployment
        if self._services.settings.steer_scale_down and is_deployment and decision.removal_order:
            steer_scale_down(kube, policy.ref, target.pods, decision)
        self._target.forget()
        self._resets.forget_write()
        if not kube.set_replicas(target.scale, decision.desired_replicas):
            return None
        self._resets.note_write(decision.desired_replicas, _templates(target))
        return replace(decided, scaled=True)

    def _take_gpus(self, policy: Policy, decision: Decision) -> bool:
        if self._seat is None:
            return self._services.budgets.may_grow_unseated(policy)
        return self._seat.reserve(decision.desired_replicas)


def _calls_for_write(spec: Spec, decided: Decided) -> bool:
    return spec.mode is Mode.ACTIVE and decided.decision.desired_replicas != decided.decision.current_replicas


def _templates(target: Target) -> set[str]:
    return {record.pod.template for record in target.pods}
