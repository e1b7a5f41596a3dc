"""One policy's way from signals to a scale write."""

from warmline.api.reasons import Reason
from warmline.api.spec import Mode, ScaleTargetRef, Server, Spec
from warmline.controller.index import Index, Policy
from warmline.controller.outcome import Decided, Fault, Outcome
from warmline.core.decide import State, decide
from warmline.core.decision import Decision
from warmline.core.observation import Observation, Pod
from warmline.kube.client import KubeClient, KubeError, Scale
from warmline.kube.selector import Selector, parse_selector
from warmline.signals.collector import Signals

_RIGHTS_HINT = "; add the kind to the chart's rbac.extraScaleTargets, so that the operator may scale it"


class Scaler:
    def __init__(self, kube: KubeClient, index: Index, tick_s: float) -> None:
        self._kube = kube
        self._index = index
        self._tick_s = tick_s
        self._state = State()
        self._learned_from: tuple[ScaleTargetRef, Server] | None = None
        # At first the watch may still be listing.
        self._index_was_off = True

    def tick(self, policy: Policy, signals: Signals, now_s: float) -> Outcome | None:
        """None if the policy or the target changed meanwhile. The next tick then decides again."""
        spec, namespace = policy.spec, policy.ref.namespace
        if isinstance(spec, str):
            return Fault(Reason.INVALID_POLICY, spec)
        target = spec.scale_target_ref
        try:
            scale = self._kube.get_scale(namespace, target)
        except KubeError as error:
            if error.status == 404:
                return Fault(Reason.TARGET_NOT_FOUND, f"{error}; check scaleTargetRef")
            return Fault(Reason.FAILED_GET_SCALE, _with_hint(error))
        try:
            pods = self._find_pods(namespace, scale, parse_selector(scale.selector))
        except ValueError:
            message = (
                f"the /scale of {target.kind} {target.name} gives no usable selector ({scale.selector[:200]!r}), so "
                "its pods cannot be found; its CRD needs a labelSelectorPath, and its controller must fill that in"
            )
            return Fault(Reason.EMPTY_SELECTOR, message)
        except KubeError as error:
            return Fault(Reason.FAILED_GET_SCALE, f"cannot list the target's pods: {error}")

        if self._learned_from != (target, spec.server):
            self._state, self._learned_from = State(), (target, spec.server)
        observed, doubt = signals.observe(namespace, spec.server, pods)
        observation = Observation(scale.replicas, observed, self._tick_s, doubt)
        decision, self._state = decide(spec, self._state, observation, now_s)
        return self._carry_out(policy, spec, scale, decision)

    def _find_pods(self, namespace: str, scale: Scale, selector: Selector) -> list[Pod]:
        pods = self._index.pods(namespace, selector)
        was_off, self._index_was_off = self._index_was_off, len(pods) != scale.live_pods
        if not (was_off and self._index_was_off):
            return pods
        # The watch has disagreed with the target twice running. It misses deletions while it reconnects.
        asked_s = self._index.now_s()
        listed = [labelled.pod for labelled in self._kube.list_pods(namespace, selector.text)]
        listed_uids = {pod.uid for pod in listed}
        self._index.forget_pods(namespace, {pod.uid for pod in pods} - listed_uids)
        if listed_uids - {pod.uid for pod in self._index.pods(namespace, selector)}:
            self._index.expect_event("pods", asked_s)
        return listed

    def _carry_out(self, policy: Policy, spec: Spec, scale: Scale, decision: Decision) -> Outcome | None:
        if spec.mode is not Mode.ACTIVE or decision.desired_replicas == scale.replicas:
            return Decided(decision)
        try:
            # The watch lags, and a policy that was just paused or deleted must not get one more write.
            generation = self._kube.get_generation(policy.ref)
            if generation is None:
                self._index.forget_policy(policy.ref)
            if generation != policy.generation or not self._kube.set_replicas(scale, decision.desired_replicas):
                return None
        except KubeError as error:
            return Decided(decision, write_error=_with_hint(error))
        return Decided(decision, scaled=True)


def _with_hint(error: KubeError) -> str:
    return f"{error}{_RIGHTS_HINT}" if error.status == 403 and "cannot" in str(error) else str(error)
