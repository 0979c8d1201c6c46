# For `promtool test rules`: a sound cluster raises no alert, and one with every fault raises them all.
rule_files: [../../../config/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="thallo"}', values: 1+0x30 }
      - { series: thallo_store_up, values: 1+0x30 }
      - { series: thallo_memory_waiting_jobs, values: 0+0x30 }
      - { series: 'thallo_queue_jobs{queue="a", state="ready"}', values: 5+0x30 }
      - { series: 'thallo_queue_jobs{queue="a", state="dead"}', values: 3+0x30 }
      - { series: 'thallo_queue_consumers{queue="a"}', values: 1+0x30 }
      - { series: 'thallo_queue_paused{queue="a"}', values: 0+0x30 }
      - { series: 'thallo_attempts_total{task="a.b", outcome="succeeded"}', values: 0+100x30 }
      - { series: 'thallo_attempts_total{task="a.b", outcome="failed"}', values: 0+1x30 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 30m, exp_samples: [] }

  - interval: 1m
    input_series:
      - { series: 'up{job="thallo"}', values: 0+0x30 }
      - { series: thallo_store_up, values: 0+0x30 }
      - { series: thallo_memory_waiting_jobs, values: 4+0x30 }
      - { series: 'thallo_queue_jobs{queue="a", state="ready"}', values: 5+0x30 }
      - { series: 'thallo_queue_jobs{queue="a", state="dead"}', values: 0+1x30 }
      - { series: 'thallo_queue_jobs{queue="a", state="parked"}', values: 1+0x30 }
      - { series: 'thallo_queue_consumers{queue="a"}', values: 0+0x30 }
      - { series: 'thallo_queue_paused{queue="a"}', values: 0+0x30 }
      - { series: 'thallo_plugin_refused{plugin="a"}', values: 1+0x30 }
      - { series: thallo_barrier_age_seconds, values: 0+60x30 }
    promql_expr_test:
      - { expr: 'count(ALERTS{alertstate="firing"})', eval_time: 30m, exp_samples: [{ labels: "{}", value: 9 }] }

  - interval: 1m
    input_series:
      - { series: 'up{job="thallo"}', values: 1+0x30 }
      - { series: 'thallo_attempts_total{task="a.b", outcome="failed"}', values: 0+10x30 }
      - { series: 'thallo_wait_seconds_bucket{partition="a", le="60.0"}', values: 0+0x30 }
      - { series: 'thallo_wait_seconds_bucket{partition="a", le="300.0"}', values: 0+10x30 }
      - { series: 'thallo_wait_seconds_bucket{partition="a", le="+Inf"}', values: 0+10x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="ThalloTaskKeepsFailing"}', value: 1 }
          - { labels: '{alertname="ThalloJobsWaitLong"}', value: 1 }
