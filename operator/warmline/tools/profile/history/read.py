"""A workload's profile, from its history in Prometheus."""

from warmline.api.spec import ScaleTargetRef
from warmline.kube.cluster import RunningWorkload, spell
from warmline.prometheus.history.names import template_in_name
from warmline.prometheus.source import Source
from warmline.prometheus.window.read import Question, read_window
from warmline.tools import window
from warmline.tools.profile.format import Batching, BatchProfile
from warmline.tools.profile.history.build import profile_of
from warmline.wording import format_time


def profile_from_history(
    source: Source,
    namespace: str,
    target: ScaleTargetRef,
    running: RunningWorkload | str,
    *,
    length_s: int,
    model: str | None,
    steps: list[str],
    batching: Batching,
) -> BatchProfile:
    """`running` is the workload as the cluster has it now, or why that is not known."""
    scope, length = window.scope_of(source, namespace, target, running), window.spell_length(length_s)
    with window.reading_from(source):
        end_s = window.now_of(source)
        past = read_window(source.prometheus, Question(scope, end_s - length_s, end_s, model, steps), in_slices=True)
        if past is None:
            window.refuse_for_no_series(source, namespace, target, f"in the last {length}")
        templates = {pod: template_in_name(target, pod) for pod in past.pods}
        if isinstance(running, RunningWorkload):
            templates |= {replica.pod.name: replica.pod.template for replica in running.replicas}
        origin = f"the counters of {spell(target)} in {namespace}, over {length} to {format_time(end_s)}"
        return profile_of(past, templates, batching, origin)
