# Alert rules for Prometheus. Name this file under `rule_files`, and scrape the proxy's `metrics` port
# as the job `vrproxy`. Proxies in front of one cluster see the same workflows, so the rules about
# workflows drop `instance`.
---
groups:
  - name: vrproxy-workflows
    rules:
      - alert: WorkflowWritesRefused
        # The application is down for these tables, so this waits for nothing.
        expr: max without (instance) (vrproxy_workflow_problems{kind="writes refused"})
        labels: {severity: critical}
        annotations:
          summary: "A cutover of {{ $labels.keyspace }}.{{ $labels.workflow }} has died. vrproxy.problems has the way out."
      - alert: WorkflowsUnchecked
        # One cause mostly hits every workflow, so it is one alert. It rests while any proxy sees all.
        expr: min without (instance) (vrproxy_problems{kind="unchecked"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} workflows cannot be checked, and may have problems. vrproxy.problems has the cause."
      - alert: WorkflowBroken
        expr: >-
          max without (instance)
          (vrproxy_workflow_problems{kind=~"error|halted|halted at ddl|never started|incomplete|sequence|vdiff mismatch"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.keyspace }}.{{ $labels.workflow }}: {{ $labels.kind }}. vrproxy.problems has the way out."
      - alert: WorkflowNeedsAttention
        expr: >-
          max without (instance)
          (vrproxy_workflow_problems{kind=~"lagging|throttled|split|restarted|stale lock|schema|foreign key"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.keyspace }}.{{ $labels.workflow }}: {{ $labels.kind }}. vrproxy.problems has the way out."
      - alert: WorkflowCopyStalled
        # A count stands still for minutes while a table's deferred indexes are built, too.
        expr: >-
          max without (instance) (changes(vrproxy_workflow_copied_rows[30m])) == 0
          and on (job, keyspace, workflow) vrproxy_workflow_streams{status="Copying"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.keyspace }}.{{ $labels.workflow }} has copied nothing for half an hour."

  - name: vrproxy
    rules:
      - alert: VrproxyDown
        expr: up{job="vrproxy"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so its alerts on workflows are silent."
      - alert: VrproxyMonitorStalled
        expr: time() - vrproxy_monitor_round_timestamp_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "The workflows' series of {{ $labels.instance }} are over five minutes old. See its log."
      - alert: VrproxyChangePending
        expr: vrproxy_pending_change_age_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: "A change is not finished, so a workflow's shards may disagree. See vrproxy.changes."
      - alert: VrproxyShardFailing
        expr: increase(vrproxy_shard_errors_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Steps on {{ $labels.keyspace }}/{{ $labels.shard }} are failing. See vrproxy.shards."
      - alert: VrproxyBadConfiguration
        expr: vrproxy_config_last_reload_successful == 0
        labels: {severity: warning}
        annotations:
          summary: "The configuration file of {{ $labels.instance }} would not survive a restart."
