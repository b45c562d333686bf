# For `promtool test rules`: each alert of packaging/alerts.yml fires when it should, and not before.
---
rule_files: [../../packaging/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'vrproxy_workflow_problems{instance="a",keyspace="k",workflow="w",kind="never started"}', values: 2x5}
      - {series: 'vrproxy_workflow_problems{instance="b",keyspace="k",workflow="w",kind="never started"}', values: 2x5}
      - {series: 'vrproxy_workflow_problems{instance="a",keyspace="k",workflow="v",kind="throttled"}', values: 1x20}
      - {series: 'vrproxy_workflow_copied_rows{instance="a",keyspace="k",workflow="stuck"}', values: 7x40}
      - {series: 'vrproxy_workflow_copied_rows{instance="a",keyspace="k",workflow="moving"}', values: 0+5x40}
      - {series: 'vrproxy_workflow_copied_rows{instance="a",keyspace="k",workflow="done"}', values: 7x40}
      - {series: 'vrproxy_workflow_streams{instance="a",keyspace="k",workflow="stuck",status="Copying"}', values: 1x40}
      - {series: 'vrproxy_workflow_streams{instance="a",keyspace="k",workflow="moving",status="Copying"}', values: 1x40}
      - {series: 'vrproxy_workflow_streams{instance="a",keyspace="k",workflow="done",status="Running"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 1m, alertname: WorkflowBroken}
      - eval_time: 3m
        alertname: WorkflowBroken
        exp_alerts:
          - exp_labels: {severity: critical, keyspace: k, workflow: w, kind: never started}
            exp_annotations: {summary: "k.w: never started. vrproxy.problems has the way out."}
      - {eval_time: 14m, alertname: WorkflowNeedsAttention}
      - eval_time: 16m
        alertname: WorkflowNeedsAttention
        exp_alerts:
          - exp_labels: {severity: warning, keyspace: k, workflow: v, kind: throttled}
            exp_annotations: {summary: "k.v: throttled. vrproxy.problems has the way out."}
      - {eval_time: 29m, alertname: WorkflowCopyStalled}
      - eval_time: 35m
        alertname: WorkflowCopyStalled
        exp_alerts:
          - exp_labels: {severity: warning, keyspace: k, workflow: stuck}
            exp_annotations: {summary: "k.stuck has copied nothing for half an hour."}

  - interval: 1m
    input_series:
      - {series: 'vrproxy_workflow_problems{instance="a",keyspace="k",workflow="w",kind="writes refused"}', values: _ 2}
      - {series: 'vrproxy_problems{instance="a",kind="unchecked"}', values: 3x10}
      - {series: 'vrproxy_problems{instance="b",kind="unchecked"}', values: 0 0 3x8}
    alert_rule_test:
      - {eval_time: 0m, alertname: WorkflowWritesRefused}
      - eval_time: 1m
        alertname: WorkflowWritesRefused
        exp_alerts:
          - exp_labels: {severity: critical, keyspace: k, workflow: w, kind: writes refused}
            exp_annotations: {summary: "A cutover of k.w has died. vrproxy.problems has the way out."}
      - {eval_time: 6m, alertname: WorkflowsUnchecked}
      - eval_time: 8m
        alertname: WorkflowsUnchecked
        exp_alerts:
          - exp_labels: {severity: warning, kind: unchecked}
            exp_annotations:
              summary: "3 workflows cannot be checked, and may have problems. vrproxy.problems has the cause."

  - interval: 1m
    input_series:
      - {series: 'up{job="vrproxy",instance="a"}', values: 1 1 0x8}
      - {series: 'vrproxy_monitor_round_timestamp_seconds{instance="a"}', values: 0 60 120x8}
      - {series: vrproxy_pending_change_age_seconds, values: 0 0 30 90}
      - {series: 'vrproxy_shard_errors_total{keyspace="k",shard="0"}', values: 0 0 0 1 1}
      - {series: 'vrproxy_config_last_reload_successful{instance="a"}', values: 1 1 1 0}
    alert_rule_test:
      - {eval_time: 2m, alertname: VrproxyDown}
      - {eval_time: 2m, alertname: VrproxyMonitorStalled}
      - {eval_time: 2m, alertname: VrproxyChangePending}
      - {eval_time: 2m, alertname: VrproxyShardFailing}
      - {eval_time: 2m, alertname: VrproxyBadConfiguration}
      - eval_time: 5m
        alertname: VrproxyDown
        exp_alerts:
          - exp_labels: {severity: critical, job: vrproxy, instance: a}
            exp_annotations: {summary: "a does not answer, so its alerts on workflows are silent."}
      - eval_time: 8m
        alertname: VrproxyMonitorStalled
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The workflows' series of a are over five minutes old. See its log."}
      - eval_time: 3m
        alertname: VrproxyChangePending
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "A change is not finished, so a workflow's shards may disagree. See vrproxy.changes."}
      - eval_time: 3m
        alertname: VrproxyShardFailing
        exp_alerts:
          - exp_labels: {severity: warning, keyspace: k, shard: "0"}
            exp_annotations: {summary: "Steps on k/0 are failing. See vrproxy.shards."}
      - eval_time: 3m
        alertname: VrproxyBadConfiguration
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The configuration file of a would not survive a restart."}
