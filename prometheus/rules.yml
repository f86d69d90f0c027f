groups:
  - name: skewd-tables
    rules:
      # The tables large enough to matter. With under 500 rows a slice, chance alone makes a table uneven.
      # Some sources do not tell the count of slices.
      - record: table:skewd_rows:large
        expr: skewd_table_rows >= 100000 unless skewd_table_rows < 500 * skewd_table_slices

      # Rows that each slice gained in an hour, for tables that only grew. TRUNCATE, VACUUM and a new key make some
      # slice shrink or change the count of slices, and the difference then says nothing about new rows. A table
      # younger than the hour has nothing to subtract. An ALL table has no max/mean and cannot be skewed.
      - record: slice:skewd_rows:growth1h
        expr: |
          (skewd_slice_rows - skewd_slice_rows offset 1h)
          and ignoring (slice) skewd_table_max_mean_ratio
          and ignoring (slice) (skewd_table_slices == skewd_table_slices offset 1h)
          unless ignoring (slice) skewd_table_rows_estimated == 1
          unless ignoring (slice) (resets(skewd_slice_rows[1h]) > 0 or skewd_slice_rows < skewd_slice_rows offset 1h)

      - record: table:skewd_rows:growth1h
        expr: sum without (slice) (slice:skewd_rows:growth1h)

      - record: table:skewd_max_mean_ratio:growth1h
        expr: max without (slice) (slice:skewd_rows:growth1h) / (avg without (slice) (slice:skewd_rows:growth1h) > 0)

      # Not skew_rows, which is 100 as soon as one slice is empty, however little that costs.
      - alert: SkewdRowSkew
        expr: skewd_table_max_mean_ratio > 1.2 and table:skewd_rows:large
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The fullest slice of {{ $labels.schema }}.{{ $labels.table }} has {{ $value | printf "%.2f" }} times its share
          description: Find a better key with `skewd advise --table`, or ALTER TABLE … ALTER DISTSTYLE EVEN.

      # For a source that tells no rows per slice, as Redshift Serverless. The marker 100 alone says nothing of cost.
      - alert: SkewdReportedSkew
        expr: skewd_table_skew_rows >= 4 != 100 and table:skewd_rows:large unless skewd_table_max_mean_ratio
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The fullest slice of {{ $labels.schema }}.{{ $labels.table }} has {{ $value | printf "%.2f" }} times the rows of the emptiest
          description: Find a better key with `skewd advise --source --table`, or ALTER TABLE … ALTER DISTSTYLE EVEN.

      # Totals hide new damage. A table that is skewed as a whole is left to SkewdRowSkew.
      - alert: SkewdNewRowSkew
        expr: |
          table:skewd_max_mean_ratio:growth1h > 1.5
          and table:skewd_rows:growth1h >= 10000 >= 500 * skewd_table_slices
          unless (skewd_table_max_mean_ratio > 1.2 and table:skewd_rows:large)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: One slice of {{ $labels.schema }}.{{ $labels.table }} gets {{ $value | printf "%.2f" }} times its share of new rows
          description: Look in the latest loads for NULLs or one repeated value in the distribution key.

      - alert: SkewdSortKeySkew
        expr: skewd_table_skew_sortkey1 >= 4 and table:skewd_rows:large
        for: 1h
        labels:
          severity: info
        annotations:
          summary: A column of {{ $labels.schema }}.{{ $labels.table }} is {{ $value | printf "%.0f" }} times the size of its sort column
          description: If `skewd report` advises it, ALTER TABLE … ALTER COLUMN … ENCODE RAW on the first sort column.

      - alert: SkewdUnsorted
        expr: skewd_table_unsorted_ratio >= 0.2 and table:skewd_rows:large
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.schema }}.{{ $labels.table }} is unsorted"
          description: VACUUM the table, and load rows in the order of its sort key.

  - name: skewd-daemon
    rules:
      - alert: SkewdDown
        expr: up{job="skewd"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: skewd at {{ $labels.instance }} does not answer
          description: Read the end of its log and start it again. If it is running, check the address that is scraped.

      # The daemon's own tables are collected every 15 seconds by default, and other sources hourly.
      - alert: SkewdCollectorStale
        expr: |
          skewd_collector_success == 0
          or time() - skewd_collector_last_success_timestamp_seconds{source="local"} > 5 * 60
          or time() - skewd_collector_last_success_timestamp_seconds > 3 * 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: skewd at {{ $labels.instance }} has no fresh figures for {{ $labels.source }}
          description: The table alerts are blind meanwhile. Read the daemon's log, and try POST /api/v1/collect.

      - alert: SkewdStoreNotWritable
        expr: skewd_store_writable == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: skewd at {{ $labels.instance }} refuses loads
          description: GET /-/ready says why. Free space on a full disk; after a failed write, fix the cause and restart.

      # The baseline ends an hour ago, so that a slowdown is not compared with itself.
      - record: case:skewd_bench_latency_seconds:median1d
        expr: quantile_over_time(0.5, skewd_bench_latency_seconds{stat="p50"}[1d] offset 1h)

      # Under a millisecond, twice as slow is noise. Half an hour is three runs by default.
      - alert: SkewdBenchmarkSlower
        expr: |
          skewd_bench_latency_seconds / case:skewd_bench_latency_seconds:median1d > 2
          and skewd_bench_latency_seconds - case:skewd_bench_latency_seconds:median1d > 0.001
        for: 30m
        labels:
          severity: info
        annotations:
          summary: Case {{ $labels.case }} on {{ $labels.table_rows }} rows takes {{ $value | printf "%.1f" }} times as long as usual
          description: Look for other load on the machine or a new version, and confirm with `skewd bench`.
