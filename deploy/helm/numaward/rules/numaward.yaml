# Generated from tools/dashboards. Change that, and run `PYTHONPATH=tools python -m dashboards`.
groups:
- name: numaward.records
  rules:
  - record: pod:numaward_workload:info
    expr: |-
      group by (cluster, node, namespace, pod) (numaward_pod_cpu_usage_seconds_total or numaward_container_cpu_usage_seconds_total)
      * on (cluster, namespace, pod) group_left (workload)
      topk by (cluster, namespace, pod) (1, label_join(
      group by (cluster, namespace, pod, replicaset) (label_replace(kube_pod_owner{owner_is_controller="true", owner_kind="ReplicaSet"}, "replicaset", "$1", "owner_name", "(.*)"))
      * on (cluster, namespace, replicaset) group_left (owner_kind, owner_name)
      topk by (cluster, namespace, replicaset) (1, kube_replicaset_owner{owner_is_controller="true"})
      or on (cluster, namespace, pod)
      group by (cluster, namespace, pod, job_name) (label_replace(kube_pod_owner{owner_is_controller="true", owner_kind="Job"}, "job_name", "$1", "owner_name", "(.*)"))
      * on (cluster, namespace, job_name) group_left (owner_kind, owner_name)
      topk by (cluster, namespace, job_name) (1, kube_job_owner{owner_is_controller="true"})
      or on (cluster, namespace, pod)
      kube_pod_owner{owner_is_controller="true", owner_kind!="Node"},
      "workload", "/", "owner_kind", "owner_name"))
      or on (cluster, node, namespace, pod)
      label_replace(group by (cluster, node, namespace, pod) (numaward_pod_cpu_usage_seconds_total or numaward_container_cpu_usage_seconds_total), "workload", "Pod/$1", "pod", "(.*)")
  - record: node_resource:numaward_largest_aligned_pod:max
    expr: |-
      max by (cluster, node, resource) (
      label_replace(numaward_largest_aligned_pod_cpus, "resource", "cpu", "", "") or numaward_largest_aligned_pod_devices)
  - record: node_resource:numaward_free_beyond_largest_pod:sum
    expr: |-
      sum by (cluster, node, resource) (max by (cluster, node, resource, numa_node) (
      label_replace(numaward_numa_free_exclusive_cpus, "resource", "cpu", "", "") or numaward_numa_free_devices))
      - node_resource:numaward_largest_aligned_pod:max
  - record: node_reason:numaward_kubelet_rejections:increase10m
    expr: |-
      max by (cluster, node, reason) (label_replace(label_join(
      (kubelet_admission_rejections_total unless kubelet_admission_rejections_total offset 10m)
      and on (cluster, job, instance) (up offset 10m == 1)
      or increase(kubelet_admission_rejections_total[10m]),
      "node", " ", "node", "instance"), "node", "$1", "node", " ?([^ ]*).*"))
  - record: cluster:numaward_agents:count
    expr: sum by (cluster) (max by (cluster, node) (up{job="numaward"}))
  - record: cluster:numaward_agents_wanted:sum
    expr: |-
      sum by (cluster) (max by (cluster, namespace, daemonset) (
      kube_daemonset_status_desired_number_scheduled{daemonset=~".*numaward.*"}))
  - record: cluster:numaward_nodes_with_findings:count
    expr: |-
      count by (cluster) (group by (cluster, node) (numaward_findings{severity!="info"}))
      or 0 * cluster:numaward_agents:count
  - record: cluster:numaward_pods_with_findings:count
    expr: |-
      count by (cluster) (group by (cluster, node, namespace, pod) (numaward_findings{severity!="info", rule!~"numa-node-full|shared-pool-squeezed|host-interference|direct-reclaim|compaction-stalls|numa-balancing|tlb-shootdowns|bpf-scheduler|thermal-throttling|low-frequency"}))
      or 0 * cluster:numaward_agents:count
  - record: cluster_rule:numaward_findings:count
    expr: count by (cluster, rule) (numaward_findings{severity!="info"})
  - record: cluster_rule:numaward_nodes_unmeasured:count
    expr: sum by (cluster, rule) (numaward_rule_unmeasured_subjects > bool 0)
  - record: cluster_reason:numaward_kubelet_rejections:increase10m
    expr: sum by (cluster, reason) (node_reason:numaward_kubelet_rejections:increase10m)
  - record: node:numaward_findings:top
    expr: topk by (cluster) (25, count by (cluster, node) (numaward_findings{severity!="info"}))
  - record: workload_rule:numaward_pods_with_findings:top
    expr: |-
      topk by (cluster) (25, count by (cluster, namespace, workload, rule) (
      (group by (cluster, node, namespace, pod, rule) (numaward_findings{severity!="info", rule!~"numa-node-full|shared-pool-squeezed|host-interference|direct-reclaim|compaction-stalls|numa-balancing|tlb-shootdowns|bpf-scheduler|thermal-throttling|low-frequency"}))
      * on (cluster, node, namespace, pod) group_left (workload)
      topk by (cluster, node, namespace, pod) (1, pod:numaward_workload:info)))
  - record: workload:numaward_throttled_ratio:top
    expr: |-
      topk by (cluster) (25, max by (cluster, namespace, workload) (
      (rate(numaward_container_cpu_throttled_periods_total[5m]) * numaward_container_cpu_period_seconds)
      * on (cluster, node, namespace, pod) group_left (workload)
      topk by (cluster, node, namespace, pod) (1, pod:numaward_workload:info)) > 0)
  - record: node_reason:numaward_kubelet_rejections:top
    expr: topk by (cluster) (25, node_reason:numaward_kubelet_rejections:increase10m > 0)
  - record: node_resource:numaward_free_beyond_largest_pod:top
    expr: topk by (cluster, resource) (25, node_resource:numaward_free_beyond_largest_pod:sum)
- name: numaward.alerts
  rules:
  - alert: NumawardPodThrottled
    expr: max by (cluster, node, namespace, pod, rule) (max_over_time(numaward_findings{severity!="info", caused_by="", rule=~"limit-too-low|quota-stranded|bursts-throttled|throttled-by-parent|pinned-with-quota"}[3m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A pod is held back by a CPU limit.
      description: '{{ $labels.namespace }}/{{ $labels.pod }} on {{ $labels.node }} is held back by a CPU limit: {{ $labels.rule }}.'
      command: |-
        kubectl numaward diagnose -n '{{ reReplaceAll `'` `'\''` $labels.namespace }}' '{{ reReplaceAll `'` `'\''` $labels.pod }}'
      dashboard_url: /d/numaward-workload?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-namespace={{ $labels.namespace | urlquery }}&var-pod={{ $labels.pod | urlquery }}
      runbook_url: docs/runbook.md#numawardpodthrottled
  - alert: NumawardPodWaitingForCPU
    expr: max by (cluster, node, namespace, pod, rule) (max_over_time(numaward_findings{severity!="info", caused_by="", rule=~"cpu-contention|narrow-affinity|threads-stacked", culprit=""}[3m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A pod waits for busy CPUs.
      description: '{{ $labels.namespace }}/{{ $labels.pod }} on {{ $labels.node }} waits for busy CPUs: {{ $labels.rule }}.'
      command: |-
        kubectl numaward diagnose -n '{{ reReplaceAll `'` `'\''` $labels.namespace }}' '{{ reReplaceAll `'` `'\''` $labels.pod }}'
      dashboard_url: /d/numaward-workload?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-namespace={{ $labels.namespace | urlquery }}&var-pod={{ $labels.pod | urlquery }}
      runbook_url: docs/runbook.md#numawardpodwaitingforcpu
  - alert: NumawardNoisyNeighbour
    expr: max by (cluster, node, culprit, rule) (max_over_time(numaward_findings{severity!="info", caused_by="", rule=~"cpu-contention", culprit!=""}[3m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: One workload fills the CPUs that others wait for.
      description: '{{ $labels.culprit }} fills the CPUs of {{ $labels.node }}, and other pods wait for them.'
      command: |-
        kubectl numaward diagnose node/'{{ reReplaceAll `'` `'\''` $labels.node }}'
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardnoisyneighbour
  - alert: NumawardPinningBroken
    expr: max by (cluster, node, namespace, pod, rule) (max_over_time(numaward_findings{severity!="info", caused_by="", rule=~"pin-not-applied|core-shared|tasks-on-pinned|interrupts-on-pinned"}[3m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A pod does not have its cores to itself.
      description: '{{ $labels.namespace }}/{{ $labels.pod }} on {{ $labels.node }} does not have its cores to itself: {{ $labels.rule }}.'
      command: |-
        kubectl numaward diagnose -n '{{ reReplaceAll `'` `'\''` $labels.namespace }}' '{{ reReplaceAll `'` `'\''` $labels.pod }}'
      dashboard_url: /d/numaward-workload?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-namespace={{ $labels.namespace | urlquery }}&var-pod={{ $labels.pod | urlquery }}
      runbook_url: docs/runbook.md#numawardpinningbroken
  - alert: NumawardPodMisaligned
    expr: max by (cluster, node, namespace, pod, rule) (max_over_time(numaward_findings{severity!="info", caused_by="", rule=~"remote-memory|remote-huge-pages|cpuless-memory|remote-device"}[3m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A pod runs far from its memory or device.
      description: '{{ $labels.namespace }}/{{ $labels.pod }} on {{ $labels.node }} runs far from its memory or device: {{ $labels.rule }}.'
      command: |-
        kubectl numaward diagnose -n '{{ reReplaceAll `'` `'\''` $labels.namespace }}' '{{ reReplaceAll `'` `'\''` $labels.pod }}'
      dashboard_url: /d/numaward-workload?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-namespace={{ $labels.namespace | urlquery }}&var-pod={{ $labels.pod | urlquery }}
      runbook_url: docs/runbook.md#numawardpodmisaligned
  - alert: NumawardPodStalledOnMemory
    expr: max by (cluster, node, namespace, pod, rule) (max_over_time(numaward_findings{severity!="info", caused_by="", rule=~"memory-limit-stalls|memory-stalls"}[3m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A pod stalls on memory.
      description: '{{ $labels.namespace }}/{{ $labels.pod }} on {{ $labels.node }} stalls on memory: {{ $labels.rule }}.'
      command: |-
        kubectl numaward diagnose -n '{{ reReplaceAll `'` `'\''` $labels.namespace }}' '{{ reReplaceAll `'` `'\''` $labels.pod }}'
      dashboard_url: /d/numaward-workload?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-namespace={{ $labels.namespace | urlquery }}&var-pod={{ $labels.pod | urlquery }}
      runbook_url: docs/runbook.md#numawardpodstalledonmemory
  - alert: NumawardBoundMemoryShort
    expr: max by (cluster, node, namespace, pod, rule) (max_over_time(numaward_findings{severity!="info", caused_by="", rule=~"bound-memory-short"}[3m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A pod is bound to NUMA nodes that are nearly full.
      description: '{{ $labels.namespace }}/{{ $labels.pod }} on {{ $labels.node }} is bound to NUMA nodes that are nearly full: {{ $labels.rule }}.'
      command: |-
        kubectl numaward diagnose -n '{{ reReplaceAll `'` `'\''` $labels.namespace }}' '{{ reReplaceAll `'` `'\''` $labels.pod }}'
      dashboard_url: /d/numaward-workload?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-namespace={{ $labels.namespace | urlquery }}&var-pod={{ $labels.pod | urlquery }}
      runbook_url: docs/runbook.md#numawardboundmemoryshort
  - alert: NumawardNumaNodeFull
    expr: max by (cluster, node, rule) (max_over_time(numaward_findings{severity!="info", caused_by="", rule=~"numa-node-full"}[3m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A node has a NUMA node whose allocations spill to another.
      description: '{{ $labels.node }} has a NUMA node whose allocations spill to another.'
      command: |-
        kubectl numaward diagnose node/'{{ reReplaceAll `'` `'\''` $labels.node }}'
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardnumanodefull
  - alert: NumawardSharedPoolSqueezed
    expr: max by (cluster, node, rule) (max_over_time(numaward_findings{severity!="info", caused_by="", rule=~"shared-pool-squeezed"}[3m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A node has too few CPUs left for unpinned pods.
      description: '{{ $labels.node }} has too few CPUs left for unpinned pods.'
      command: |-
        kubectl numaward diagnose node/'{{ reReplaceAll `'` `'\''` $labels.node }}'
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardsharedpoolsqueezed
  - alert: NumawardHostInterference
    expr: max by (cluster, node, rule) (max_over_time(numaward_findings{severity!="info", caused_by="", rule=~"host-interference"}[3m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A node loses CPU time to its hypervisor or interrupts.
      description: '{{ $labels.node }} loses CPU time to its hypervisor or interrupts.'
      command: |-
        kubectl numaward diagnose node/'{{ reReplaceAll `'` `'\''` $labels.node }}'
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardhostinterference
  - alert: NumawardMemoryManagementCostly
    expr: max by (cluster, node, rule) (max_over_time(numaward_findings{severity!="info", caused_by="", rule=~"direct-reclaim|compaction-stalls|numa-balancing|tlb-shootdowns"}[3m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A node loses time to managing memory.
      description: '{{ $labels.node }} loses time to managing memory: {{ $labels.rule }}.'
      command: |-
        kubectl numaward diagnose node/'{{ reReplaceAll `'` `'\''` $labels.node }}'
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardmemorymanagementcostly
  - alert: NumawardCPUsSlowed
    expr: max by (cluster, node, rule) (max_over_time(numaward_findings{severity!="info", caused_by="", rule=~"thermal-throttling|low-frequency"}[3m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A node has CPUs that run slower than they should.
      description: '{{ $labels.node }} has CPUs that run slower than they should: {{ $labels.rule }}.'
      command: |-
        kubectl numaward diagnose node/'{{ reReplaceAll `'` `'\''` $labels.node }}'
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardcpusslowed
  - alert: NumawardBPFScheduler
    expr: max by (cluster, node, rule) (max_over_time(numaward_findings{severity!="info", caused_by="", rule=~"bpf-scheduler"}[3m]))
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A node runs a BPF scheduler that may ignore limits and requests.
      description: '{{ $labels.node }} runs a BPF scheduler that may ignore limits and requests.'
      command: |-
        kubectl numaward diagnose node/'{{ reReplaceAll `'` `'\''` $labels.node }}'
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardbpfscheduler
  - alert: NumawardRejectionsWhileFragmented
    expr: |-
      node_resource:numaward_largest_aligned_pod:max
      and (node_resource:numaward_free_beyond_largest_pod:sum{resource!="cpu"} > 0
      or node_resource:numaward_free_beyond_largest_pod:sum{resource="cpu"} > 0 and on (cluster, node) numaward_cpu_owner_info{owner="kubelet"})
      and on (cluster, node) (sum by (cluster, node) (node_reason:numaward_kubelet_rejections:increase10m{reason=~"TopologyAffinityError|UnexpectedAdmissionError"}) >= 5)
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: A kubelet keeps rejecting pods, and its free CPUs or devices are split over NUMA nodes.
      description: '{{ $labels.node }} keeps rejecting pods. It has more {{ $labels.resource }} free than the {{ $value }} that one aligned pod can get.'
      command: |-
        kubectl get pods -A --field-selector status.phase=Failed,spec.nodeName='{{ reReplaceAll `'` `'\''` $labels.node }}'
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardrejectionswhilefragmented
  - alert: NumawardRejections
    expr: |-
      sum by (cluster, node) (node_reason:numaward_kubelet_rejections:increase10m{reason=~"TopologyAffinityError|UnexpectedAdmissionError|Other"}) >= 5
      unless on (cluster, node) ((node_resource:numaward_free_beyond_largest_pod:sum{resource!="cpu"} > 0
      or node_resource:numaward_free_beyond_largest_pod:sum{resource="cpu"} > 0 and on (cluster, node) numaward_cpu_owner_info{owner="kubelet"})
      and on (cluster, node) (sum by (cluster, node) (node_reason:numaward_kubelet_rejections:increase10m{reason=~"TopologyAffinityError|UnexpectedAdmissionError"}) >= 5))
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: A kubelet keeps rejecting pods that it cannot place.
      description: '{{ $labels.node }} rejected {{ printf "%.0f" $value }} pods in ten minutes.'
      command: |-
        kubectl get pods -A --field-selector status.phase=Failed,spec.nodeName='{{ reReplaceAll `'` `'\''` $labels.node }}'
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardrejections
  - alert: NumawardAgentDown
    expr: max by (cluster, node) (up{job="numaward"}) == 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: An agent does not answer scrapes.
      description: The agent on {{ $labels.node }} does not answer, so nothing is found there.
      command: |-
        kubectl -n numaward describe pod -l app.kubernetes.io/name=numaward --field-selector spec.nodeName='{{ reReplaceAll `'` `'\''` $labels.node }}'
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardagentdown
  - alert: NumawardAgentGone
    expr: |-
      group by (cluster, node) (last_over_time(up{job="numaward"}[2h]))
      unless group by (cluster, node) (up{job="numaward"})
      and on (cluster, node) (kubelet_node_name or kube_node_info)
      and on (cluster) up{job="numaward"}
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: A node has lost its agent.
      description: '{{ $labels.node }} is still there, but its agent is no longer a target.'
      command: kubectl -n numaward describe daemonset -l app.kubernetes.io/name=numaward
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardagentgone
  - alert: NumawardAgentsMissing
    expr: cluster:numaward_agents_wanted:sum - count by (cluster) (group by (cluster, node) (up{job="numaward"})) > 0
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: Fewer agents are scraped than the DaemonSet wants.
      description: '{{ $value }} of the nodes that should have an agent have none that Prometheus knows.'
      command: kubectl -n numaward describe daemonset -l app.kubernetes.io/name=numaward
      dashboard_url: /d/numaward-fleet?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}
      runbook_url: docs/runbook.md#numawardagentsmissing
  - alert: NumawardAgentsAbsent
    expr: |-
      group by (cluster) (last_over_time(cluster:numaward_agents:count[1d])) unless on (cluster) up{job="numaward"}
      or group(absent(up{job="numaward"})) unless on () last_over_time(cluster:numaward_agents:count[1d])
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: No agent is scraped.
      description: Prometheus has no target with the job numaward, so every other numaward alert is silent.
      command: kubectl -n numaward describe daemonset -l app.kubernetes.io/name=numaward
      dashboard_url: /d/numaward-fleet?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}
      runbook_url: docs/runbook.md#numawardagentsabsent
  - alert: NumawardNotDiagnosing
    expr: max by (cluster, node) (up{job="numaward"}) == 1 unless on (cluster, node) numaward_rule_unmeasured_subjects
    for: 15m
    labels:
      severity: warning
    annotations:
      summary: An agent answers, but has no diagnosis.
      description: The agent on {{ $labels.node }} cannot diagnose its node, so its silence proves nothing.
      command: |-
        kubectl -n numaward logs "$(kubectl -n numaward get pod -l app.kubernetes.io/name=numaward --field-selector spec.nodeName='{{ reReplaceAll `'` `'\''` $labels.node }}' -o name)"
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardnotdiagnosing
  - alert: NumawardLedgerUnusable
    expr: max by (cluster, node) (numaward_ledger_usable) == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: An agent cannot use its ledger.
      description: Allocation fails on {{ $labels.node }}. Metrics and diagnosis still work.
      command: |-
        kubectl -n numaward logs "$(kubectl -n numaward get pod -l app.kubernetes.io/name=numaward --field-selector spec.nodeName='{{ reReplaceAll `'` `'\''` $labels.node }}' -o name)"
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardledgerunusable
  - alert: NumawardNotEnforcing
    expr: max by (cluster, node) (numaward_enforcement_connected) == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: An agent that should pin pods does not.
      description: New containers on {{ $labels.node }} start unpinned, and can run on the exclusive CPUs of others.
      command: |-
        kubectl -n numaward logs "$(kubectl -n numaward get pod -l app.kubernetes.io/name=numaward --field-selector spec.nodeName='{{ reReplaceAll `'` `'\''` $labels.node }}' -o name)"
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardnotenforcing
  - alert: NumawardEnforcementDrift
    expr: max by (cluster, node) (max_over_time(numaward_enforcement_drifted_containers[3m])) > 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: |-
        Cgroups keep differing from the agent's ledger.
      description: '{{ $value }} of the containers on {{ $labels.node }} do not have the CPUs that the agent gave them.'
      command: |-
        kubectl -n numaward logs "$(kubectl -n numaward get pod -l app.kubernetes.io/name=numaward --field-selector spec.nodeName='{{ reReplaceAll `'` `'\''` $labels.node }}' -o name)"
      dashboard_url: /d/numaward-node?var-cluster={{ or $labels.cluster $externalLabels.cluster | urlquery }}&var-node={{ $labels.node | urlquery }}
      runbook_url: docs/runbook.md#numawardenforcementdrift
