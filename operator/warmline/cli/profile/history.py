"""`warmline profile WORKLOAD --since`."""

from warmline.cli.cluster import ClusterFlags, namespace_of, target_of, try_workload
from warmline.cli.prometheus import PrometheusFlags, open_prometheus
from warmline.kube.cluster import RunningWorkload, spell
from warmline.prometheus.history.names import generated_names, template_in_name
from warmline.prometheus.window.read import Question, read_window
from warmline.tools import window
from warmline.tools.profile.format import Batching, BatchProfile
from warmline.tools.profile.history.build import profile_of
from warmline.wording import format_time

_LONGEST_S = 90 * 86_400


def profile_from_history(
    workload: str,
    since: str,
    model: str | None,
    steps: list[str],
    batching: Batching,
    cluster: ClusterFlags,
    prometheus: PrometheusFlags,
) -> BatchProfile:
    target, length_s = target_of(workload), window.length_of("--since", since, _LONGEST_S)
    namespace = namespace_of(cluster)
    source = open_prometheus(prometheus, cluster, namespace)
    # Most of the pods may be gone, and the workload too, so the cluster is asked only where names do not tell.
    running: RunningWorkload | str = "" if generated_names(target) else try_workload(cluster, namespace, target)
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
