# Warmline's alerts, as a Prometheus rule file. docs/runbook.md has an entry for each.
#
# Only the leader serves a policy's series. In a failover they have a gap, and then a new `instance` label.
# Each rule looks back two minutes to cover the gap, and drops `instance`, so that the alert stays the same alert.
# The reason is not a label of an alert, because a new reason would restart the `for` timer.
# A scrape without honor_labels moves the policy's namespace to exported_namespace. label_replace moves it back.
groups:
  - name: warmline
    rules:
      # Recorded, because an operator that is down cannot report whether it had Active policies.
      - record: warmline:active_policies:count
        expr: count(warmline_policy_info{mode=~"Active|Publish"})

      - alert: WarmlineNoLeader
        expr: |
          absent(warmline_leader == 1 and warmline_healthy == 1)
          and on () last_over_time(warmline:active_policies:count[1d])
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Warmline is down, so no workload is being scaled.
          description: >-
            Prometheus has seen no healthy Warmline leader for 5 minutes. Either the operator is down, or it is not scraped.
            While it is down, replica counts do not change. The other Warmline alerts cannot fire. Run: warmline doctor
          runbook: docs/runbook.md#warmlinenoleader

      - alert: WarmlineNoLeader
        expr: |
          absent(warmline_leader == 1 and warmline_healthy == 1)
          unless on () last_over_time(warmline:active_policies:count[1d])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Warmline is not running, or Prometheus does not scrape it.
          description: >-
            Prometheus has seen no healthy Warmline leader for 15 minutes.
            It has seen no Active policy in the last day, so probably no workload depends on Warmline. Run: warmline doctor
          runbook: docs/runbook.md#warmlinenoleader

      - alert: WarmlineNotScaling
        expr: |
          max by (namespace, policy) (label_replace(
            max_over_time(warmline_condition{type="Ready", status="False", reason!~"ScalingDisabled|StandingDown|PartialMetrics|TargetNotFound|UnknownSource"}[2m])
            and on (namespace, exported_namespace, policy) max_over_time(warmline_policy_info{mode=~"Active|Publish|Invalid"}[2m]),
            "namespace", "$1", "exported_namespace", "(.+)"))
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Warmline cannot scale a workload.
          description: >-
            For 15 minutes, the policy {{ $labels.namespace }}/{{ $labels.policy }} has not been able to follow its load.
            For example, metrics are missing, the pods are down, or the policy is invalid.
            To see the cause, run: warmline explain {{ $labels.policy }} -n {{ $labels.namespace }}
          runbook: docs/runbook.md#warmlinenotscaling

      - alert: WarmlineOutOfCapacity
        expr: |
          max by (namespace, policy) (label_replace(
            max_over_time(warmline_condition{reason=~"TooManyReplicas|GPUBudget|PodsUnschedulable|PodsNotCreated|UnevenLoad"}[2m])
            and on (namespace, exported_namespace, policy) quantile_over_time(0.5, warmline_queue_replicas[5m]) > 0
            and on (namespace, exported_namespace, policy) max_over_time(warmline_policy_info{mode=~"Active|Publish"}[2m]),
            "namespace", "$1", "exported_namespace", "(.+)"))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Requests are waiting, and Warmline cannot add capacity.
          description: >-
            For 10 minutes, the queue of {{ $labels.namespace }}/{{ $labels.policy }} has been too long for its SLO.
            The limit is maxReplicas, a GPU budget, a lack of nodes, a quota, or uneven load on the pods.
            To see which, run: warmline explain {{ $labels.policy }} -n {{ $labels.namespace }}
          runbook: docs/runbook.md#warmlineoutofcapacity

      - alert: WarmlineHeldBack
        expr: |
          max by (namespace, policy) (label_replace(
            max_over_time(warmline_condition{reason=~"TooManyReplicas|DemandCut|WarmMinimumCut|GPUsUncounted|PodsUnschedulable|PodsNotCreated|UnevenLoad"}[2m])
            and on (namespace, exported_namespace, policy) max_over_time(warmline_policy_info{mode=~"Active|Publish"}[2m]),
            "namespace", "$1", "exported_namespace", "(.+)"))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A workload has less capacity than it should have.
          description: >-
            For 30 minutes, {{ $labels.namespace }}/{{ $labels.policy }} has had less capacity than Warmline wants for it.
            The limit is maxReplicas, a GPU budget, a lack of nodes, a quota, or uneven load on the pods.
            To see which, run: warmline explain {{ $labels.policy }} -n {{ $labels.namespace }}
          runbook: docs/runbook.md#warmlineheldback

      - alert: WarmlineReplicasReset
        expr: |
          max by (namespace, policy) (label_replace(
            max_over_time(warmline_condition{reason="ReplicasReset"}[2m])
            and on (namespace, exported_namespace, policy) max_over_time(warmline_policy_info{mode=~"Active|Publish"}[2m]),
            "namespace", "$1", "exported_namespace", "(.+)"))
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Another tool overwrites the replica count that Warmline sets.
          description: >-
            Another tool, such as Argo CD or Flux, keeps changing the replica count of {{ $labels.namespace }}/{{ $labels.policy }} back.
            This can remove pods that are needed.
            To see which tool, run: warmline explain {{ $labels.policy }} -n {{ $labels.namespace }}
          runbook: docs/runbook.md#warmlinereplicasreset

      # The reasons that WarmlineNotScaling leaves out, and every reason for a Shadow policy.
      - alert: WarmlinePolicyNotReady
        expr: |
          max by (namespace, policy) (label_replace(
            (
              max_over_time(warmline_condition{type="Ready", status="False", reason=~"StandingDown|PartialMetrics|TargetNotFound|UnknownSource"}[2m])
              and on (namespace, exported_namespace, policy) max_over_time(warmline_policy_info{mode=~"Active|Publish"}[2m])
            ) or (
              max_over_time(warmline_condition{type="Ready", status="False", reason!="ScalingDisabled"}[2m])
              and on (namespace, exported_namespace, policy) max_over_time(warmline_policy_info{mode="Shadow"}[2m])
            ),
            "namespace", "$1", "exported_namespace", "(.+)"))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A policy is not working fully.
          description: >-
            The policy {{ $labels.namespace }}/{{ $labels.policy }} has not been Ready for 30 minutes.
            Its replica count, or its recommendation in Shadow mode, may be wrong.
            To see the cause and the fix, run: warmline doctor -n {{ $labels.namespace }}
          runbook: docs/runbook.md#warmlinepolicynotready

      # The multi-window burn rates of Google's SRE Workbook. The long window shows that many requests missed the SLO,
      # and the short one that they still do. A low percentile allows so many misses that 14.4 or 6 times as many could
      # never happen, so clamp_max limits the threshold. Fewer than 10 misses may be chance, and never alert.
      - alert: WarmlineSLOFastBurn
        expr: |
          max by (namespace, policy) (label_replace(
            sum by (namespace, exported_namespace, policy) (increase(warmline_slo_misses_total[1h]))
              / sum by (namespace, exported_namespace, policy) (increase(warmline_slo_requests_total[1h]))
              > clamp_max(14.4 * (1 - min by (namespace, exported_namespace, policy) (last_over_time(warmline_slo_target_ratio[2m]))), 0.75)
            and sum by (namespace, exported_namespace, policy) (increase(warmline_slo_misses_total[5m]))
              / sum by (namespace, exported_namespace, policy) (increase(warmline_slo_requests_total[5m]))
              > clamp_max(14.4 * (1 - min by (namespace, exported_namespace, policy) (last_over_time(warmline_slo_target_ratio[2m]))), 0.75)
            and sum by (namespace, exported_namespace, policy) (increase(warmline_slo_misses_total[1h])) >= 10
            and on (namespace, exported_namespace, policy) max_over_time(warmline_policy_info{mode=~"Active|Publish"}[2m]),
            "namespace", "$1", "exported_namespace", "(.+)"))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Many requests are missing their SLO now.
          description: >-
            In the last hour, {{ $value | humanizePercentage }} of the requests to {{ $labels.namespace }}/{{ $labels.policy }}
            were too slow or failed. That is far more than its SLO allows, and it is still happening.
            To see the likely cause, run: kubectl describe ias {{ $labels.policy }} -n {{ $labels.namespace }}
          likely_cause: &likely_cause >-
            {{- $cause := "" }}
            {{- $missed := printf `warmline_condition{type="SLOMet", status="False", policy=%q` $labels.policy }}
            {{- range printf `%s, exported_namespace=%q} or %s, exported_namespace="", namespace=%q}` $missed $labels.namespace $missed $labels.namespace | query }}
            {{- $cause = .Labels.reason }}
            {{- end }}
            {{- if eq $cause "AtMaximum" }}The load needed more replicas than maxReplicas allows. Raise maxReplicas.
            {{- else if eq $cause "NoNodes" }}The cluster could not run the new replicas. Add GPU nodes, or check the quota.
            {{- else if eq $cause "BudgetFull" }}The GPUBudget had no GPUs left for this policy. Raise its gpus, or this policy's priority.
            {{- else if eq $cause "SpikeInColdStart" }}The load rose faster than new replicas could start. Raise minWarmReplicas.
            {{- else if eq $cause "SlowModel" }}The model is too slow. Check the last rollout and the GPUs.
            {{- else if eq $cause "ModelErrors" }}The model returned errors. More replicas will not help. Read the pods' logs.
            {{- else if eq $cause "UnhealthyPods" }}Some pods were stuck, slow, or got too few requests. See the condition PodsServeEvenly.
            {{- else if eq $cause "NotScaling" }}Warmline was not setting the replica count. See the conditions Ready and SoleWriter.
            {{- else }}Not known. Run: warmline explain {{ $labels.policy }} -n {{ $labels.namespace }}
            {{- end }}
          runbook: docs/runbook.md#warmlineslofastburn

      - alert: WarmlineSLOSlowBurn
        expr: |
          max by (namespace, policy) (label_replace(
            sum by (namespace, exported_namespace, policy) (increase(warmline_slo_misses_total[6h]))
              / sum by (namespace, exported_namespace, policy) (increase(warmline_slo_requests_total[6h]))
              > clamp_max(6 * (1 - min by (namespace, exported_namespace, policy) (last_over_time(warmline_slo_target_ratio[2m]))), 0.6)
            and sum by (namespace, exported_namespace, policy) (increase(warmline_slo_misses_total[30m]))
              / sum by (namespace, exported_namespace, policy) (increase(warmline_slo_requests_total[30m]))
              > clamp_max(6 * (1 - min by (namespace, exported_namespace, policy) (last_over_time(warmline_slo_target_ratio[2m]))), 0.6)
            and sum by (namespace, exported_namespace, policy) (increase(warmline_slo_misses_total[6h])) >= 10
            and on (namespace, exported_namespace, policy) max_over_time(warmline_policy_info{mode=~"Active|Publish"}[2m]),
            "namespace", "$1", "exported_namespace", "(.+)"))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Too many requests keep missing their SLO.
          description: >-
            In the last 6 hours, {{ $value | humanizePercentage }} of the requests to {{ $labels.namespace }}/{{ $labels.policy }}
            were too slow or failed. That is far more than its SLO allows, and it is still happening.
            To see the likely cause, run: kubectl describe ias {{ $labels.policy }} -n {{ $labels.namespace }}
          likely_cause: *likely_cause
          runbook: docs/runbook.md#warmlinesloslowburn

      # SLOMet is not False after only a few misses, so they do not alert.
      - alert: WarmlineSLOMissed
        expr: |
          min by (namespace, policy) (label_replace(
            last_over_time(warmline_slo_attainment_ratio[2m]) < last_over_time(warmline_slo_target_ratio[2m])
            and on (namespace, exported_namespace, policy) max_over_time(warmline_condition{type="SLOMet", status="False"}[2m])
            and on (namespace, exported_namespace, policy) max_over_time(warmline_policy_info{mode=~"Active|Publish"}[2m]),
            "namespace", "$1", "exported_namespace", "(.+)"))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A workload is below its SLO target.
          description: >-
            Only {{ $value | humanizePercentage }} of the requests to {{ $labels.namespace }}/{{ $labels.policy }} met the SLO
            in its window (spec.slo.window, 24 hours by default). That is below the target.
            To see the likely cause, run: kubectl describe ias {{ $labels.policy }} -n {{ $labels.namespace }}
          likely_cause: *likely_cause
          runbook: docs/runbook.md#warmlineslomissed

      - alert: WarmlineSickReplica
        expr: |
          max by (namespace, policy) (label_replace(
            max_over_time(warmline_condition{reason=~"PodWedged|PodSlow|XidError|GPUThrottled|GPUImbalance"}[2m])
            and on (namespace, exported_namespace, policy) max_over_time(warmline_policy_info{mode=~"Active|Publish"}[2m]),
            "namespace", "$1", "exported_namespace", "(.+)"))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A pod is stuck or slow, or has a faulty GPU.
          description: >-
            For 10 minutes, a pod of {{ $labels.namespace }}/{{ $labels.policy }} has been stuck or slow, or has had a faulty GPU.
            It is still Ready, so it still gets requests.
            To see which pod, run: kubectl describe ias {{ $labels.policy }} -n {{ $labels.namespace }}
          runbook: docs/runbook.md#warmlinesickreplica
