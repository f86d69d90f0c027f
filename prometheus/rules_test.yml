# promtool test rules prometheus/rules_test.yml
# Each test lists every alert that fires, so the other series in it are cases that must not.
rule_files:
  - rules.yml

tests:
  - name: row skew
    interval: 1m
    input_series:
      - {series: 'skewd_table_rows{schema="s", table="skewed"}', values: 100000x20}
      - {series: 'skewd_table_slices{schema="s", table="skewed"}', values: 8x20}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="skewed"}', values: 1.7x20}
      - {series: 'skewd_table_rows{schema="s", table="even"}', values: 100000x20}
      - {series: 'skewd_table_slices{schema="s", table="even"}', values: 8x20}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="even"}', values: 1.2x20}
      - {series: 'skewd_table_rows{schema="s", table="small"}', values: 99999x20}
      - {series: 'skewd_table_slices{schema="s", table="small"}', values: 8x20}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="small"}', values: 8x20}
      - {series: 'skewd_table_rows{schema="s", table="thin"}', values: 100000x20}
      - {series: 'skewd_table_slices{schema="s", table="thin"}', values: 1024x20}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="thin"}', values: 1.4x20}
      - {series: 'skewd_table_rows{schema="s", table="one_empty_slice"}', values: 100000x20}
      - {series: 'skewd_table_slices{schema="s", table="one_empty_slice"}', values: 128x20}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="one_empty_slice"}', values: 1.01x20}
      - {series: 'skewd_table_skew_rows{schema="s", table="one_empty_slice"}', values: 100x20}
    alert_rule_test:
      - {alertname: SkewdRowSkew, eval_time: 14m, exp_alerts: []}
      - alertname: SkewdRowSkew
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, schema: s, table: skewed}
            exp_annotations:
              summary: The fullest slice of s.skewed has 1.70 times its share
              description: Find a better key with `skewd advise --table`, or ALTER TABLE … ALTER DISTSTYLE EVEN.

  - name: skew that a source reports
    interval: 1m
    input_series:
      - {series: 'skewd_table_rows{source="serverless", schema="s", table="skewed"}', values: 100000x20}
      - {series: 'skewd_table_skew_rows{source="serverless", schema="s", table="skewed"}', values: 7x20}
      - {series: 'skewd_table_rows{source="serverless", schema="s", table="fine"}', values: 100000x20}
      - {series: 'skewd_table_skew_rows{source="serverless", schema="s", table="fine"}', values: 3.9x20}
      - {series: 'skewd_table_rows{source="serverless", schema="s", table="small"}', values: 99999x20}
      - {series: 'skewd_table_skew_rows{source="serverless", schema="s", table="small"}', values: 7x20}
      - {series: 'skewd_table_rows{source="serverless", schema="s", table="marked"}', values: 100000x20}
      - {series: 'skewd_table_skew_rows{source="serverless", schema="s", table="marked"}', values: 100x20}
      # The same name in a source that tells its slices is left to SkewdRowSkew.
      - {series: 'skewd_table_rows{source="cluster", schema="s", table="skewed"}', values: 100000x20}
      - {series: 'skewd_table_skew_rows{source="cluster", schema="s", table="skewed"}', values: 7x20}
      - {series: 'skewd_table_slices{source="cluster", schema="s", table="skewed"}', values: 4x20}
      - {series: 'skewd_table_max_mean_ratio{source="cluster", schema="s", table="skewed"}', values: 2.8x20}
    alert_rule_test:
      - {alertname: SkewdReportedSkew, eval_time: 14m, exp_alerts: []}
      - alertname: SkewdReportedSkew
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, source: serverless, schema: s, table: skewed}
            exp_annotations:
              summary: The fullest slice of s.skewed has 7.00 times the rows of the emptiest
              description: Find a better key with `skewd advise --source --table`, or ALTER TABLE … ALTER DISTSTYLE EVEN.

  - name: skew of new rows
    interval: 1m
    input_series:
      # Even in total, with nine new rows in ten on one slice.
      - {series: 'skewd_slice_rows{schema="s", table="drifting", slice="0"}', values: 1000000+900x90}
      - {series: 'skewd_slice_rows{schema="s", table="drifting", slice="1"}', values: 1000000+100x90}
      - {series: 'skewd_table_slices{schema="s", table="drifting"}', values: 2x90}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="drifting"}', values: 1.1x90}
      # Even growth.
      - {series: 'skewd_slice_rows{schema="s", table="even", slice="0"}', values: 1000000+900x90}
      - {series: 'skewd_slice_rows{schema="s", table="even", slice="1"}', values: 1000000+900x90}
      - {series: 'skewd_table_slices{schema="s", table="even"}', values: 2x90}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="even"}', values: 1.1x90}
      # No growth.
      - {series: 'skewd_slice_rows{schema="s", table="idle", slice="0"}', values: 1000000x90}
      - {series: 'skewd_slice_rows{schema="s", table="idle", slice="1"}', values: 1000000x90}
      - {series: 'skewd_table_slices{schema="s", table="idle"}', values: 2x90}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="idle"}', values: 1.1x90}
      # Too few new rows.
      - {series: 'skewd_slice_rows{schema="s", table="trickle", slice="0"}', values: 1000000+100x90}
      - {series: 'skewd_slice_rows{schema="s", table="trickle", slice="1"}', values: 1000000x90}
      - {series: 'skewd_table_slices{schema="s", table="trickle"}', values: 2x90}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="trickle"}', values: 1.1x90}
      # Too few new rows for so many slices.
      - {series: 'skewd_slice_rows{schema="s", table="thin", slice="0"}', values: 1000000+900x90}
      - {series: 'skewd_slice_rows{schema="s", table="thin", slice="1"}', values: 1000000+100x90}
      - {series: 'skewd_table_slices{schema="s", table="thin"}', values: 128x90}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="thin"}', values: 1.1x90}
      # Created within the hour.
      - {series: 'skewd_slice_rows{schema="s", table="new", slice="0"}', values: _x40 0+900x50}
      - {series: 'skewd_slice_rows{schema="s", table="new", slice="1"}', values: _x40 0+100x50}
      - {series: 'skewd_table_slices{schema="s", table="new"}', values: 2x90}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="new"}', values: 1.1x90}
      # Emptied, then loaded evenly beyond its old size.
      - {series: 'skewd_slice_rows{schema="s", table="truncated", slice="0"}', values: 10000x40 0 100000x48}
      - {series: 'skewd_slice_rows{schema="s", table="truncated", slice="1"}', values: 90000x40 0 100000x48}
      - {series: 'skewd_table_slices{schema="s", table="truncated"}', values: 2x90}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="truncated"}', values: 1.1x90}
      # A new key moved rows between slices while it grew.
      - {series: 'skewd_slice_rows{schema="s", table="rekeyed", slice="0"}', values: 900000x40 1100000x49}
      - {series: 'skewd_slice_rows{schema="s", table="rekeyed", slice="1"}', values: 1100000x40 1090000x49}
      - {series: 'skewd_table_slices{schema="s", table="rekeyed"}', values: 2x90}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="rekeyed"}', values: 1.1x90}
      # The same, while the daemon was not scraped.
      - {series: 'skewd_slice_rows{schema="s", table="rekeyed_unseen", slice="0"}', values: 900000x15 _x24 1100000x50}
      - {series: 'skewd_slice_rows{schema="s", table="rekeyed_unseen", slice="1"}', values: 1100000x15 _x24 1090000x50}
      - {series: 'skewd_table_slices{schema="s", table="rekeyed_unseen"}', values: 2x90}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="rekeyed_unseen"}', values: 1.1x90}
      # Made again, with another count of slices.
      - {series: 'skewd_slice_rows{schema="s", table="resliced", slice="0"}', values: 1000000+900x90}
      - {series: 'skewd_slice_rows{schema="s", table="resliced", slice="1"}', values: 1000000+100x90}
      - {series: 'skewd_table_slices{schema="s", table="resliced"}', values: 4x40 2x49}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="resliced"}', values: 1.1x90}
      # An ALL table.
      - {series: 'skewd_slice_rows{schema="s", table="all", slice="0"}', values: 1000000+900x90}
      - {series: 'skewd_slice_rows{schema="s", table="all", slice="1"}', values: 1000000+100x90}
      - {series: 'skewd_table_slices{schema="s", table="all"}', values: 2x90}
      # Left to SkewdRowSkew.
      - {series: 'skewd_slice_rows{schema="s", table="skewed", slice="0"}', values: 1000000+900x90}
      - {series: 'skewd_slice_rows{schema="s", table="skewed", slice="1"}', values: 1000000+100x90}
      - {series: 'skewd_table_slices{schema="s", table="skewed"}', values: 2x90}
      - {series: 'skewd_table_max_mean_ratio{schema="s", table="skewed"}', values: 1.8x90}
      - {series: 'skewd_table_rows{schema="s", table="skewed"}', values: 2000000x90}
    alert_rule_test:
      - {alertname: SkewdNewRowSkew, eval_time: 74m, exp_alerts: []}
      - alertname: SkewdNewRowSkew
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning, schema: s, table: drifting}
            exp_annotations:
              summary: One slice of s.drifting gets 1.80 times its share of new rows
              description: Look in the latest loads for NULLs or one repeated value in the distribution key.
    promql_expr_test:
      - expr: table:skewd_max_mean_ratio:growth1h{table=~"idle|rekeyed.*"}
        eval_time: 77m
        exp_samples: []

  - name: sort-key skew
    interval: 1m
    input_series:
      - {series: 'skewd_table_rows{schema="s", table="wide"}', values: 100000x60}
      - {series: 'skewd_table_slices{schema="s", table="wide"}', values: 8x60}
      - {series: 'skewd_table_skew_sortkey1{schema="s", table="wide"}', values: 40x60}
      - {series: 'skewd_table_rows{schema="s", table="fine"}', values: 100000x60}
      - {series: 'skewd_table_slices{schema="s", table="fine"}', values: 8x60}
      - {series: 'skewd_table_skew_sortkey1{schema="s", table="fine"}', values: 3.9x60}
      - {series: 'skewd_table_rows{schema="s", table="small"}', values: 5000x60}
      - {series: 'skewd_table_slices{schema="s", table="small"}', values: 8x60}
      - {series: 'skewd_table_skew_sortkey1{schema="s", table="small"}', values: 40x60}
    alert_rule_test:
      - {alertname: SkewdSortKeySkew, eval_time: 59m, exp_alerts: []}
      - alertname: SkewdSortKeySkew
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: info, schema: s, table: wide}
            exp_annotations:
              summary: A column of s.wide is 40 times the size of its sort column
              description: If `skewd report` advises it, ALTER TABLE … ALTER COLUMN … ENCODE RAW on the first sort column.

  - name: unsorted
    interval: 1m
    input_series:
      - {series: 'skewd_table_rows{schema="s", table="neglected"}', values: 100000x60}
      - {series: 'skewd_table_slices{schema="s", table="neglected"}', values: 8x60}
      - {series: 'skewd_table_unsorted_ratio{schema="s", table="neglected"}', values: 0.25x60}
      - {series: 'skewd_table_rows{schema="s", table="fine"}', values: 100000x60}
      - {series: 'skewd_table_slices{schema="s", table="fine"}', values: 8x60}
      - {series: 'skewd_table_unsorted_ratio{schema="s", table="fine"}', values: 0.19x60}
      - {series: 'skewd_table_rows{schema="s", table="vacuumed"}', values: 100000x60}
      - {series: 'skewd_table_slices{schema="s", table="vacuumed"}', values: 8x60}
      - {series: 'skewd_table_unsorted_ratio{schema="s", table="vacuumed"}', values: 0.5x30 0x29}
      - {series: 'skewd_table_rows{schema="s", table="small"}', values: 5000x60}
      - {series: 'skewd_table_slices{schema="s", table="small"}', values: 8x60}
      - {series: 'skewd_table_unsorted_ratio{schema="s", table="small"}', values: 1x60}
    alert_rule_test:
      - {alertname: SkewdUnsorted, eval_time: 59m, exp_alerts: []}
      - alertname: SkewdUnsorted
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning, schema: s, table: neglected}
            exp_annotations:
              summary: 25% of s.neglected is unsorted
              description: VACUUM the table, and load rows in the order of its sort key.

  - name: down
    interval: 1m
    input_series:
      - {series: 'up{job="skewd", instance="dead"}', values: 1 0 0 0}
      - {series: 'up{job="skewd", instance="restarted"}', values: 1 0 1 0}
      - {series: 'up{job="other", instance="dead"}', values: 0 0 0 0}
    alert_rule_test:
      - {alertname: SkewdDown, eval_time: 2m, exp_alerts: []}
      - alertname: SkewdDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: skewd, instance: dead}
            exp_annotations:
              summary: skewd at dead does not answer
              description: Read the end of its log and start it again. If it is running, check the address that is scraped.

  - name: stale collector
    interval: 1m
    input_series:
      - {series: 'skewd_collector_last_success_timestamp_seconds{instance="a", source="local"}', values: 0+60x190}
      - {series: 'skewd_collector_success{instance="a", source="local"}', values: 1x190}
      - {series: 'skewd_collector_last_success_timestamp_seconds{instance="hung", source="local"}', values: 0x11 720+60x178}
      - {series: 'skewd_collector_last_success_timestamp_seconds{instance="a", source="hourly"}', values: 0x190}
      - {series: 'skewd_collector_success{instance="a", source="failing"}', values: 0x5 1x184}
    alert_rule_test:
      - {alertname: SkewdCollectorStale, eval_time: 4m, exp_alerts: []}
      - alertname: SkewdCollectorStale
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, source: failing}
            exp_annotations:
              summary: skewd at a has no fresh figures for failing
              description: The table alerts are blind meanwhile. Read the daemon's log, and try POST /api/v1/collect.
      - {alertname: SkewdCollectorStale, eval_time: 10m, exp_alerts: []}
      - alertname: SkewdCollectorStale
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: hung, source: local}
            exp_annotations:
              summary: skewd at hung has no fresh figures for local
              description: The table alerts are blind meanwhile. Read the daemon's log, and try POST /api/v1/collect.
      - {alertname: SkewdCollectorStale, eval_time: 185m, exp_alerts: []}
      - alertname: SkewdCollectorStale
        eval_time: 186m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, source: hourly}
            exp_annotations:
              summary: skewd at a has no fresh figures for hourly
              description: The table alerts are blind meanwhile. Read the daemon's log, and try POST /api/v1/collect.

  - name: store not writable
    interval: 1m
    input_series:
      - {series: 'skewd_store_writable{instance="full"}', values: 1 0 0}
      - {series: 'skewd_store_writable{instance="fine"}', values: 1 1 1}
    alert_rule_test:
      - {alertname: SkewdStoreNotWritable, eval_time: 1m, exp_alerts: []}
      - alertname: SkewdStoreNotWritable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: full}
            exp_annotations:
              summary: skewd at full refuses loads
              description: GET /-/ready says why. Free space on a full disk; after a failed write, fix the cause and restart.

  - name: slower benchmark
    interval: 1m
    input_series:
      - {series: 'skewd_bench_latency_seconds{case="slower", table_rows="1000", stat="p50"}', values: 0.01x119 0.03x30}
      - {series: 'skewd_bench_latency_seconds{case="a_little", table_rows="1000", stat="p50"}', values: 0.01x119 0.019x30}
      - {series: 'skewd_bench_latency_seconds{case="one_run", table_rows="1000", stat="p50"}', values: 0.01x119 0.03x9 0.01x20}
      - {series: 'skewd_bench_latency_seconds{case="tiny", table_rows="1000", stat="p50"}', values: 0.0001x119 0.0005x30}
      - {series: 'skewd_bench_latency_seconds{case="tail", table_rows="1000", stat="p99"}', values: 0.01x119 0.03x30}
      - {series: 'skewd_bench_latency_seconds{case="new", table_rows="1000", stat="p50"}', values: _x120 0.03x30}
    alert_rule_test:
      - {alertname: SkewdBenchmarkSlower, eval_time: 149m, exp_alerts: []}
      - alertname: SkewdBenchmarkSlower
        eval_time: 150m
        exp_alerts:
          - exp_labels: {severity: info, case: slower, table_rows: "1000", stat: p50}
            exp_annotations:
              summary: Case slower on 1000 rows takes 3.0 times as long as usual
              description: Look for other load on the machine or a new version, and confirm with `skewd bench`.
