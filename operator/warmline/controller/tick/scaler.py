"""One policy's tick: observe, propose, apply the budget, write, and gather what to report."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from warmline.api.reasons import ConditionType, Reason
from warmline.api.spec import Mode, Spec
from warmline.budget import spares
from warmline.controller.budgets.ledgers import Budgets, Membership
from warmline.controller.budgets.pools import Entry
from warmline.controller.index import Index
from warmline.controller.learning.history import HistoryLoader
from warmline.controller.learning.state import Learning
from warmline.controller.outcome import Decided, Fault, Finding, Outcome
from warmline.controller.policy import Policy
from warmline.controller.report.slo import SloWatch
from warmline.controller.settings import Settings
from warmline.controller.target.changes import OutsideChanges
from warmline.controller.target.drain import check_drain, longest_request_s, steer_scale_down
from warmline.controller.target.follower import Follower, count_to_publish
from warmline.controller.target.gpu_findings import gpu_findings
from warmline.controller.target.reader import Target, TargetReader, with_rights_hint
from warmline.controller.target.templates import ShapeReader
from warmline.controller.target.writers import OtherWriters, WriterCheck
from warmline.controller.tick.restored import Restored
from warmline.controller.tick.waking import Waking
from warmline.core.cold_start import DEFAULT_COLD_START_S
from warmline.core.decide import State, conclude
from warmline.core.decision import Decision
from warmline.core.observation import Observation
from warmline.kube.client import KubeClient, PolicyRef, Workload
from warmline.kube.managers import LastWrite, read_last_write
from warmline.kube.transport import KubeError
from warmline.prometheus.collector import Signals
from warmline.saved.codec import subject_of
from warmline.servers.reading.scrapes import ScrapePairs


@dataclass(frozen=True, slots=True)
class Services:
    """What all policies share."""

    settings: Settings
    kube: KubeClient
    index: Index
    writers: OtherWriters
    history: HistoryLoader
    waking: Waking = field(default_factory=Waking)
    budgets: Budgets = field(default_factory=Budgets)


class _Cluster(NamedTuple):
    """What Kubernetes says of the target."""

    target: Target
    writers: WriterCheck

    def agrees_with(self, other: "_Cluster") -> bool:
        return self.writers.conflict == other.writers.conflict and self.target.has_same_replicas(other.target)


class Scaler:
    def __init__(self, services: Services, policy: PolicyRef) -> None:
        self._services = services
        self._target = TargetReader(services.kube, services.index, policy)
        self._shapes = ShapeReader(services.kube, policy.namespace)
        self._changes = OutsideChanges()
        self._follower = Follower()
        # The target's UID and the policy's generation that `_changes` and `_follower` belong to.
        self._followed = ("", 0)
        self._cold_start_s = DEFAULT_COLD_START_S
        self._tick_s = services.settings.tick_s
        self._has_led = False
        self._restored = Restored()
        self._membership: Membership | None = None
        self._pairs = ScrapePairs()
        self.pod_names: Sequence[str] = ()
        self.learning: Learning | None = None
        self.slo = SloWatch()
        # As of the last decision.
        self.is_at_zero, self.delay_s = False, 0.0

    def close(self) -> None:
        if self.learning is not None:
            self.learning.history.cancel()

    def has_new_queue(self, policy: Policy, signals: Signals) -> bool:
        """A cheap check before the tick, so that a policy with a growing queue is decided first."""
        if isinstance(policy.spec, str):
            return False
        server, names = policy.spec.server, self.pod_names
        return self._pairs.has_new_queue(server, names, signals.scrapes_of(policy.ref.namespace, server, names))

    def tick(
        self, policy: Policy, signals: Signals, now_s: float, *, leads: bool, stretch: float = 1.0
    ) -> Outcome | None:
        """None if the policy or the target changed meanwhile. The next tick then decides again."""
        self._tick_s = stretch * self._services.settings.tick_s
        self._membership = self._services.budgets.membership(policy, self._services.index, leads=leads)
        if not self._has_led:
            self._restored = Restored.from_status(policy)
            if self._membership and leads:
                # The last leader may have ordered replicas that do not show in the pods yet.
                self._target.forget()
        outcome = self._tick(policy, signals, now_s, leads)
        if self._membership and isinstance(outcome, Fault):
            self._membership.freeze(holds_nothing=outcome.reason is Reason.TARGET_NOT_FOUND)
        return outcome

    def _tick(self, policy: Policy, signals: Signals, now_s: float, leads: bool) -> Outcome | None:
        spec = policy.spec
        if isinstance(spec, str):
            return Fault(Reason.INVALID_POLICY, spec)
        target = self._target.read(spec.scale_target_ref)
        if isinstance(target, Fault):
            return target
        learning = self._prepare_learning(policy, spec, target, now_s, leads)
        if not self._followed[0] and (kept := policy.status.manual_scale):
            last_write, monotonic_s = self._last_write(target), self._services.index.now_s()
            self._changes.restore(kept, target.scale.replicas, last_write, monotonic_s, now_s)
        cluster = _Cluster(target, self._check_writers(policy, spec, target, afresh=False))
        if spec.mode is Mode.PUBLISH:
            return self._publish(policy, spec, cluster, signals, learning, now_s)
        self._follower = Follower()
        return self._run(policy, spec, cluster, signals, learning, now_s, leads=leads, is_confirmed=False)

    def _decide(
        self, policy: Policy, spec: Spec, cluster: _Cluster, signals: Signals, learning: Learning, now_s: float
    ) -> tuple[Decision, State]:
        observation = self._observe(policy, spec, cluster, signals)
        if self._membership and self._membership.has_spares:
            member = spares.Member.of(spec, learning.state)
            entry = Entry(self._shapes.read(cluster.target.pods), member, learning.history.is_pending)
            observation = replace(observation, spare=self._membership.spare_for(entry, now_s))
        proposal = learning.propose(spec, observation, now_s)
        if self._membership is None:
            return conclude(proposal, None)
        held = cluster.target.with_count(max(observation.replicas, self._follower.awaited))
        return conclude(proposal, self._membership.claim(held, proposal.decision.claim))

    def _publish(
        self, policy: Policy, spec: Spec, cluster: _Cluster, signals: Signals, learning: Learning, now_s: float
    ) -> Outcome | None:
        if not self._has_led:
            # A standby publishes nothing, so it has no change for the HPA to apply.
            self._follower = Follower()
        follower, hpa, target = self._follower, cluster.writers.follower, cluster.target
        monotonic_s, findings = self._services.index.now_s(), {}
        if spec.min_warm_replicas == 0 and not (hpa and hpa.is_from_keda):
            message = (
                "Warmline keeps one replica, because a plain HPA cannot scale up from zero. To scale to zero, "
                "use a KEDA ScaledObject instead"
            )
            findings[ConditionType.ABLE_TO_WAKE] = Finding("False", "FollowerCannotWake", message)
            spec = spec.model_copy(update={"min_warm_replicas": 1})
        replicas = follower.count_to_decide_from(target.scale.replicas, self._tick_s, monotonic_s)
        cluster = cluster._replace(target=target.with_count(replicas))
        decision, state = self._decide(policy, spec, cluster, signals, learning, now_s)
        wanted, actual = decision.desired_replicas, target.scale.replicas
        try:
            if self._has_led and wanted > replicas and not self._reserve_gpus(policy, decision):
                return None
        except KubeError as error:
            return Fault(Reason.GPU_BUDGET, str(error))
        if self._has_led and wanted < replicas:
            with suppress(KubeError):
                self._steer(policy, spec, target, decision)
        is_cut = decision.reason is Reason.GPU_BUDGET
        published = count_to_publish(actual, wanted, spec.max_replicas, hpa, is_cut=is_cut)
        passed = min(published, spec.max_replicas)
        if (
            self._membership
            and self._has_led
            and passed > wanted
            and not self._membership.reserve(passed, in_passing=True)
        ):
            published = count_to_publish(actual, wanted, wanted, hpa, is_cut=is_cut)
        is_step = follower.publish(wanted, published, hpa, monotonic_s) and wanted != replicas
        followed = findings[ConditionType.COUNT_FOLLOWED] = follower.finding(hpa, monotonic_s)
        obstacle = "no HPA applied the published count" if followed.status == "False" else None
        decided = self._keep(policy, spec, cluster, learning, decision, state, now_s, obstacle)
        return replace(decided, scaled=is_step, published=follower.published, findings={**decided.findings, **findings})

    def _run(
        self,
        policy: Policy,
        spec: Spec,
        cluster: _Cluster,
        signals: Signals,
        learning: Learning,
        now_s: float,
        *,
        leads: bool,
        is_confirmed: bool,
    ) -> Outcome | None:
        decision, state = self._decide(policy, spec, cluster, signals, learning, now_s)
        is_due = leads and spec.mode is Mode.ACTIVE and decision.desired_replicas != decision.current_replicas
        scaled, write_error = False, None
        try:
            if is_due and not is_confirmed:
                fresh = self._read_afresh(policy, spec, cluster.target)
                if isinstance(fresh, Fault):
                    return fresh
                if not fresh.agrees_with(cluster):
                    # The cache was stale, so decide again from the fresh reading.
                    return self._run(policy, spec, fresh, signals, learning, now_s, leads=leads, is_confirmed=True)
                cluster = fresh
            scaled = is_due and self._write(policy, spec, cluster.target, decision)
        except KubeError as error:
            write_error = with_rights_hint(error)

        obstacle = None if write_error is None else "the scale write failed"
        decided = self._keep(policy, spec, cluster, learning, decision, state, now_s, obstacle)
        if is_due and not scaled and write_error is None:
            self.is_at_zero = decision.current_replicas == 0
            return None
        return replace(decided, scaled=scaled, write_error=write_error)

    def _keep(
        self,
        policy: Policy,
        spec: Spec,
        cluster: _Cluster,
        learning: Learning,
        decision: Decision,
        state: State,
        now_s: float,
        obstacle: str | None,
    ) -> Decided:
        services = self._services
        learning.keep(state)
        self._cold_start_s, self.delay_s = decision.cold_start.duration_s, decision.delay_s
        self.is_at_zero = decision.desired_replicas == 0
        self._restored = self._restored.after(policy, decision, budgets_are_unread=services.budgets.unread is not None)
        slo_met = {ConditionType.SLO_MET: self.slo.note(spec, decision, now_s, obstacle)}
        return Decided(
            decision,
            findings=slo_met | self._findings(spec, cluster, decision) | learning.findings,
            spare_gpus=self._membership.spare_gpus if self._membership else 0.0,
            gpu_price=services.settings.gpu_price if spec.gpu_price is None else spec.gpu_price,
            held_gpus=cluster.target.held_gpus,
            manual_scale=self._changes.to_keep(services.index.now_s(), now_s),
            held=services.waking.activators.held(policy) if spec.uses_activator else None,
        )

    def _prepare_learning(self, policy: Policy, spec: Spec, target: Target, now_s: float, leads: bool) -> Learning:
        pods = [record.pod for record in target.pods]
        if self.learning is None or self.learning.subject != subject_of(spec):
            self.close()
            self._pairs = ScrapePairs()
            self.slo = SloWatch(() if self.learning else policy.status.conditions)
            history = self._services.history.open(policy.ref.namespace)
            self.learning = Learning(spec, policy.status.saved_state, pods, history)
        elif leads and not self._has_led:
            self.learning.take_over(policy.status.saved_state, pods)
        elif leads:
            self.learning.restore_backup(policy.status.saved_state, pods)
        self._has_led = leads
        self.learning.merge_history(spec, pods, now_s)
        return self.learning

    def _observe(self, policy: Policy, spec: Spec, cluster: _Cluster, signals: Signals) -> Observation:
        services, target, conflict = self._services, cluster.target, cluster.writers.conflict
        namespace, bare = policy.ref.namespace, [each.pod for each in target.pods]
        front = signals.front_of(namespace, spec)
        pods, signal_problem, unserved = signals.observe(self._pairs, namespace, spec.server, bare, front)
        self.pod_names = [name for pod in pods for name in (pod.name, *pod.workers)]
        now_s, is_active = services.index.now_s(), spec.mode is Mode.ACTIVE
        waiting = self._changes.why_waiting(self._cold_start_s, spec.max_replicas, now_s)
        return Observation(
            target.scale.replicas,
            pods,
            self._tick_s,
            signal_problem,
            other_writer=conflict.message if conflict and spec.mode.sets_count else waiting if is_active else None,
            gpus_per_replica=target.gpus_per_replica,
            wake=services.waking.reading(policy, spec, self._restored, target),
            grant=self._membership.last_grant(target) if self._membership else None,
            delay_s=signals.delay_s,
            unserved=unserved,
            manual=self._changes.floor(now_s) if is_active else None,
            follow_s=self._follower.delay_s if spec.mode is Mode.PUBLISH else 0.0,
        )

    def _read_afresh(self, policy: Policy, spec: Spec, cached: Target) -> _Cluster | Fault:
        target = cached if cached.is_fresh else self._target.read_afresh(spec.scale_target_ref)
        if isinstance(target, Fault):
            return target
        return _Cluster(target, self._check_writers(policy, spec, target, afresh=True))

    def _check_writers(self, policy: Policy, spec: Spec, target: Target, *, afresh: bool) -> WriterCheck:
        if self._followed[0] not in ("", target.scale.uid):
            self._changes, self._follower = OutsideChanges(), Follower()
        elif policy.generation != self._followed[1]:
            self._changes.forget_resets()
        self._followed = target.scale.uid, policy.generation
        scale, now_s = target.scale, self._services.index.now_s()
        if spec.mode is Mode.PUBLISH:
            # In Publish, every outside change is the HPA's, or will be undone by it.
            self._changes = OutsideChanges()
        else:
            self._changes.note_count(scale.replicas, scale.resource_version, lambda: self._last_write(target), now_s)
        return self._services.writers.check(policy, Workload.of(spec.scale_target_ref), afresh=afresh)

    def _last_write(self, target: Target) -> LastWrite | None:
        try:
            return read_last_write(self._services.kube.get_workload(target.scale))
        except KubeError as error:
            return None if error.is_transient else LastWrite()

    def _write(self, policy: Policy, spec: Spec, target: Target, decision: Decision) -> bool:
        """False if the policy, the target or the budget changed meanwhile."""
        kube = self._services.kube
        # The watch lags, and a policy that was just paused or deleted must not get one more write.
        generation = kube.get_generation(policy.ref)
        if generation is None:
            self._services.index.forget_policy(policy.ref)
        if generation != policy.generation:
            return False
        if decision.desired_replicas > decision.current_replicas and not self._reserve_gpus(policy, decision):
            return False
        self._steer(policy, spec, target, decision)
        self._target.forget()
        self._changes.note_sending(decision.desired_replicas)
        if not kube.set_replicas(target.scale, decision.desired_replicas):
            return False
        self._changes.note_written(decision.desired_replicas, self._services.index.now_s())
        return True

    def _steer(self, policy: Policy, spec: Spec, target: Target, decision: Decision) -> None:
        is_deployment = Workload.of(spec.scale_target_ref).is_deployment
        if self._services.settings.steer_scale_down and is_deployment and decision.removal_order:
            steer_scale_down(self._services.kube, policy.ref, target.pods, decision)

    def _reserve_gpus(self, policy: Policy, decision: Decision) -> bool:
        if self._membership is None:
            return self._services.budgets.may_grow_outside(policy, was_member=self._restored.was_budget_member)
        return self._membership.reserve(decision.desired_replicas)

    def _findings(self, spec: Spec, cluster: _Cluster, decision: Decision) -> dict[ConditionType, Finding]:
        services, by_selector = self._services, cluster.target.by_selector
        resets = None if cluster.writers.conflict else self._changes.warning(services.index.now_s())
        return {
            ConditionType.SOLE_WRITER: Finding("False", "ReplicasReset", resets) if resets else cluster.writers.finding,
            **({ConditionType.PODS_OWNED: by_selector} if by_selector else {}),
            ConditionType.DRAINS_CLEANLY: check_drain(
                cluster.target.pods, longest_request_s(spec, decision), spec.server.kind.drain_limit
            ),
            **gpu_findings(spec, decision, steers=services.settings.steer_scale_down),
            **services.waking.findings(spec, decision),
            **services.budgets.findings(decision, was_member=self._restored.was_budget_member),
        }
