# Prometheus alert rules to start from. They assume one Thallo cluster, scraped as the job `thallo`.
# Every node reports the whole cluster's queues, so those rules take the maximum.
groups:
  - name: thallo
    rules:
      - alert: ThalloIsDown
        expr: absent(up{job="thallo"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "No Thallo node answers." }

      - alert: ThalloStoreIsDown
        expr: thallo_store_up == 0 or thallo_queue_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot reach a store, so its jobs are suspended." }

      - alert: ThalloQueueIsUnserved
        expr: max by (queue) (thallo_queue_jobs{state="ready"}) > 0 and max by (queue) (thallo_queue_consumers) == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "No node serves queue {{ $labels.queue }}, and jobs wait there." }

      - alert: ThalloMakesNoProgress
        expr: >
          sum(max by (queue) (thallo_queue_jobs{state="ready"}) and max by (queue) (thallo_queue_paused) == 0) > 0
          unless sum(increase(thallo_attempts_total[10m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations: { summary: "Jobs are ready, and no attempt has ended for ten minutes." }

      - alert: ThalloJobsDied
        expr: max by (queue) (delta(thallo_queue_jobs{state="dead"}[15m])) > 0
        labels: { severity: warning }
        annotations: { summary: "Jobs died in queue {{ $labels.queue }}. The dashboard groups them by error." }

      - alert: ThalloTaskKeepsFailing
        expr: >
          sum by (task) (rate(thallo_attempts_total{outcome=~"failed|dead"}[10m]))
          / sum by (task) (rate(thallo_attempts_total[10m])) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "More than a fifth of the attempts of {{ $labels.task }} fail." }

      - alert: ThalloJobsWaitLong
        expr: histogram_quantile(0.95, sum by (partition, le) (rate(thallo_wait_seconds_bucket[10m]))) > 60
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Jobs of partition {{ $labels.partition }} wait more than a minute to start." }

      - alert: ThalloJobsWaitForMemory
        expr: thallo_memory_waiting_jobs > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Jobs on {{ $labels.instance }} wait for room in `node.memory`." }

      - alert: ThalloJobsAreParked
        expr: max by (queue) (thallo_queue_jobs{state="parked"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Jobs in queue {{ $labels.queue }} wait for a plugin that is missing or paused." }

      - alert: ThalloPluginIsRefused
        expr: max by (plugin) (thallo_plugin_refused) > 0
        for: 1m
        labels: { severity: warning }
        annotations: { summary: "The newest version of {{ $labels.plugin }} did not load, or was rolled back." }

      - alert: ThalloBarrierStandsLong
        expr: max(thallo_barrier_age_seconds) > 120
        labels: { severity: warning }
        annotations: { summary: "An exclusive job has held up other jobs for more than two minutes." }
