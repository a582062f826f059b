# Prometheus alert rules. Scrape each cluster as a job of its own, with "quorate" in its name.
groups:
  - name: quorate
    rules:
      - alert: QuorateClusterDown
        expr: |
          max by (job) (etcd_server_has_leader{job=~".*quorate.*"}) == 0
          or max by (job) (up{job=~".*quorate.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No member of {{ $labels.job }} that answers has a leader
          description: Writes and linearizable reads fail. Start the members that are down; `quorate doctor` says why they do not meet.

      - alert: QuorateMemberDown
        expr: |
          up{job=~".*quorate.*"} == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: "`quorate status` shows how many more failures the cluster can take."

      - alert: QuorateMemberCutOff
        expr: |
          etcd_server_has_leader{job=~".*quorate.*"} == 0
          and on (job) max by (job) (etcd_server_has_leader{job=~".*quorate.*"}) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no leader, though others do"
          description: It cannot reach the leader, or its disk has stalled. Run `quorate doctor`.

      # A rolling restart of three members may bring three.
      - alert: QuorateFrequentElections
        expr: |
          max by (job) (increase(etcd_server_leader_changes_seen_total{job=~".*quorate.*"}[15m])) > 4
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps changing its leader"
          description: Look for a slow disk, a lossy network or a starved processor, or raise --election-timeout.

      # Other codes are the client's own doing, and streams end in errors whenever a client leaves.
      - alert: QuorateRequestsFailing
        expr: |
          sum by (job, instance) (rate(grpc_server_handled_total{job=~".*quorate.*", grpc_type="unary",
            grpc_code=~"Unknown|DeadlineExceeded|ResourceExhausted|Internal|Unavailable|DataLoss"}[5m]))
          / sum by (job, instance) (rate(grpc_server_handled_total{job=~".*quorate.*", grpc_type="unary"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails over 5% of its requests"
          description: "`quorate status` shows alarms, and `quorate trace` the requests."

      # Only KV, since a call for a lock waits by design.
      - alert: QuorateRequestsSlow
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (
            rate(grpc_server_handling_seconds_bucket{job=~".*quorate.*", grpc_type="unary", grpc_service="etcdserverpb.KV"}[5m])
          )) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 500 ms for 1% of its requests"
          description: "`quorate trace` shows where the time goes."

      - alert: QuorateDiskSlow
        expr: |
          histogram_quantile(0.99, rate(etcd_disk_wal_fsync_duration_seconds_bucket{job=~".*quorate.*"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 100 ms for 1% of its syncs"
          description: Writes wait for these. Give the log a faster disk, or one of its own with --wal-dir.

      - alert: QuoratePeerSlow
        expr: |
          histogram_quantile(0.99, rate(etcd_network_peer_round_trip_time_seconds_bucket{job=~".*quorate.*"}[5m])) > 0.15
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} waits over 150 ms for 1% of its pings to {{ $labels.To }}"
          description: Check the network between them. Keep --election-timeout above ten round trips.

      - alert: QuorateSpaceLow
        expr: |
          etcd_mvcc_db_total_size_in_bytes{job=~".*quorate.*"} / etcd_server_quota_backend_bytes{job=~".*quorate.*"} > 0.8
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has used over 80% of its quota or disk"
          description: Puts fail once it is full. Compact, delete or add space; `quorate top` shows the largest prefixes.

      - alert: QuorateAlarmRaised
        expr: |
          max by (job, alarm) (quorate_alarm{job=~".*quorate.*"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has a {{ $labels.alarm }} alarm"
          description: Puts fail on all members. `quorate doctor` says what to do.

      - alert: QuorateCertificateExpiring
        expr: |
          quorate_certificate_expiry_timestamp_seconds{job=~".*quorate.*"} - time() < 7 * 24 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.flag }} on {{ $labels.instance }} has under a week left
          description: Replace the file; no restart is needed.

      - alert: QuorateNoCompaction
        expr: |
          max by (job) (
            etcd_debugging_mvcc_current_revision{job=~".*quorate.*"} - etcd_debugging_mvcc_compact_revision{job=~".*quorate.*"} > 1000000
            and changes(etcd_debugging_mvcc_compact_revision{job=~".*quorate.*"}[2h]) == 0
            and etcd_debugging_mvcc_compact_revision{job=~".*quorate.*"} offset 2h
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps over a million revisions, and has not compacted for two hours"
          description: History grows until it is compacted. Set --auto-compaction-retention.

      - alert: QuorateLimitNear
        expr: |
          quorate_limit_used{job=~".*quorate.*"} / quorate_limit{job=~".*quorate.*"} > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used over 80% of its limit on {{ $labels.limit }}"
          description: Beyond it, clients are refused. Find the client with `quorate status`, or raise the limit.

      # Only the leader has these series, so they are taken over the whole job.
      - alert: QuorateBackupBehind
        expr: |
          max by (job) (quorate_backup_lag_seconds{job=~".*quorate.*"}) > 300
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The backup of {{ $labels.job }} is over five minutes behind
          description: "`quorate status` names the problem."

      - alert: QuorateBackupGap
        expr: |
          max by (job) (quorate_backup_last_gap_revision{job=~".*quorate.*"})
          > max by (job) (max_over_time(quorate_backup_last_gap_revision{job=~".*quorate.*"}[1h] offset 1h))
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The backup of {{ $labels.job }} has a new gap
          description: The revisions in it cannot be restored. `quorate backup list` names them.

      - alert: QuorateStandbyBehind
        expr: |
          max by (job) (quorate_standby_lag_seconds{job=~".*quorate.*"}) > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The standby {{ $labels.job }} is over a minute behind its source
          description: A forced promotion would lose the writes since. `quorate status` names the problem.
