# promtool test rules alerts.test.yaml
# Each alert is quiet at first and then fires. Where there is an m2, it is a member that must not set it off.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: etcd_server_has_leader{job="quorate", instance="m1"}
        values: 1x4 0x10
      - series: etcd_server_has_leader{job="quorate", instance="m2"}
        values: 0x15
      - series: up{job="quorate-gone", instance="m1"}
        values: 1x4 0x10
    alert_rule_test:
      - {alertname: QuorateClusterDown, eval_time: 5m, exp_alerts: []}
      - alertname: QuorateClusterDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: quorate, severity: critical}
            exp_annotations:
              summary: No member of quorate that answers has a leader
              description: Writes and linearizable reads fail. Start the members that are down; `quorate doctor` says why they do not meet.
          - exp_labels: {job: quorate-gone, severity: critical}
            exp_annotations:
              summary: No member of quorate-gone that answers has a leader
              description: Writes and linearizable reads fail. Start the members that are down; `quorate doctor` says why they do not meet.

  - interval: 1m
    input_series:
      - series: up{job="quorate", instance="m1"}
        values: 1 0 0 1 1 0x10
      - series: up{job="quorate", instance="m2"}
        values: 1x15
    alert_rule_test:
      - {alertname: QuorateMemberDown, eval_time: 7m, exp_alerts: []}
      - alertname: QuorateMemberDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: quorate, instance: m1, severity: warning}
            exp_annotations:
              summary: m1 does not answer
              description: "`quorate status` shows how many more failures the cluster can take."

  - interval: 1m
    input_series:
      - series: etcd_server_has_leader{job="quorate", instance="m1"}
        values: 0x15
      - series: etcd_server_has_leader{job="quorate", instance="m2"}
        values: 0x4 1x10
    alert_rule_test:
      - {alertname: QuorateMemberCutOff, eval_time: 4m, exp_alerts: []}
      - alertname: QuorateMemberCutOff
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: quorate, instance: m1, severity: warning}
            exp_annotations:
              summary: m1 has no leader, though others do
              description: It cannot reach the leader, or its disk has stalled. Run `quorate doctor`.

  - interval: 1m
    input_series:
      - series: etcd_server_leader_changes_seen_total{job="quorate", instance="m1"}
        values: 1x15 2 3 4x20 5+1x15
    alert_rule_test:
      - {alertname: QuorateFrequentElections, eval_time: 35m, exp_alerts: []}
      - alertname: QuorateFrequentElections
        eval_time: 50m
        exp_alerts:
          - exp_labels: {job: quorate, severity: warning}
            exp_annotations:
              summary: quorate keeps changing its leader
              description: Look for a slow disk, a lossy network or a starved processor, or raise --election-timeout.

  - interval: 1m
    input_series:
      - series: grpc_server_handled_total{job="quorate", instance="m1", grpc_type="unary", grpc_code="OK"}
        values: 0+90x30
      - series: grpc_server_handled_total{job="quorate", instance="m1", grpc_type="unary", grpc_code="Unavailable"}
        values: 0+10x30
      - series: grpc_server_handled_total{job="quorate", instance="m2", grpc_type="unary", grpc_code="NotFound"}
        values: 0+90x30
      - series: grpc_server_handled_total{job="quorate", instance="m2", grpc_type="bidi_stream", grpc_code="Unavailable"}
        values: 0+10x30
    alert_rule_test:
      - {alertname: QuorateRequestsFailing, eval_time: 4m, exp_alerts: []}
      - alertname: QuorateRequestsFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: quorate, instance: m1, severity: critical}
            exp_annotations:
              summary: m1 fails over 5% of its requests
              description: "`quorate status` shows alarms, and `quorate trace` the requests."

  - interval: 1m
    input_series:
      - series: grpc_server_handling_seconds_bucket{job="quorate", instance="m1", grpc_type="unary", grpc_service="etcdserverpb.KV", le="0.25"}
        values: 0+90x30
      - series: grpc_server_handling_seconds_bucket{job="quorate", instance="m1", grpc_type="unary", grpc_service="etcdserverpb.KV", le="1"}
        values: 0+100x30
      - series: grpc_server_handling_seconds_bucket{job="quorate", instance="m1", grpc_type="unary", grpc_service="etcdserverpb.KV", le="+Inf"}
        values: 0+100x30
      - series: grpc_server_handling_seconds_bucket{job="quorate", instance="m2", grpc_type="unary", grpc_service="etcdserverpb.KV", le="0.25"}
        values: 0+100x30
      - series: grpc_server_handling_seconds_bucket{job="quorate", instance="m2", grpc_type="unary", grpc_service="etcdserverpb.KV", le="1"}
        values: 0+100x30
      - series: grpc_server_handling_seconds_bucket{job="quorate", instance="m2", grpc_type="unary", grpc_service="etcdserverpb.KV", le="+Inf"}
        values: 0+100x30
    alert_rule_test:
      - {alertname: QuorateRequestsSlow, eval_time: 9m, exp_alerts: []}
      - alertname: QuorateRequestsSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: quorate, instance: m1, severity: warning}
            exp_annotations:
              summary: m1 takes over 500 ms for 1% of its requests
              description: "`quorate trace` shows where the time goes."

  - interval: 1m
    input_series:
      - series: etcd_disk_wal_fsync_duration_seconds_bucket{job="quorate", instance="m1", le="0.064"}
        values: 0+90x30
      - series: etcd_disk_wal_fsync_duration_seconds_bucket{job="quorate", instance="m1", le="0.128"}
        values: 0+100x30
      - series: etcd_disk_wal_fsync_duration_seconds_bucket{job="quorate", instance="m1", le="+Inf"}
        values: 0+100x30
      - series: etcd_disk_wal_fsync_duration_seconds_bucket{job="quorate", instance="m2", le="0.064"}
        values: 0+100x30
      - series: etcd_disk_wal_fsync_duration_seconds_bucket{job="quorate", instance="m2", le="0.128"}
        values: 0+100x30
      - series: etcd_disk_wal_fsync_duration_seconds_bucket{job="quorate", instance="m2", le="+Inf"}
        values: 0+100x30
    alert_rule_test:
      - {alertname: QuorateDiskSlow, eval_time: 9m, exp_alerts: []}
      - alertname: QuorateDiskSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: quorate, instance: m1, severity: warning}
            exp_annotations:
              summary: m1 takes over 100 ms for 1% of its syncs
              description: Writes wait for these. Give the log a faster disk, or one of its own with --wal-dir.

  - interval: 1m
    input_series:
      - series: etcd_network_peer_round_trip_time_seconds_bucket{job="quorate", instance="m1", To="a1", le="0.1024"}
        values: 0+90x30
      - series: etcd_network_peer_round_trip_time_seconds_bucket{job="quorate", instance="m1", To="a1", le="0.2048"}
        values: 0+100x30
      - series: etcd_network_peer_round_trip_time_seconds_bucket{job="quorate", instance="m1", To="a1", le="+Inf"}
        values: 0+100x30
      - series: etcd_network_peer_round_trip_time_seconds_bucket{job="quorate", instance="m2", To="a1", le="0.1024"}
        values: 0+100x30
      - series: etcd_network_peer_round_trip_time_seconds_bucket{job="quorate", instance="m2", To="a1", le="0.2048"}
        values: 0+100x30
      - series: etcd_network_peer_round_trip_time_seconds_bucket{job="quorate", instance="m2", To="a1", le="+Inf"}
        values: 0+100x30
    alert_rule_test:
      - {alertname: QuoratePeerSlow, eval_time: 9m, exp_alerts: []}
      - alertname: QuoratePeerSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: quorate, instance: m1, To: a1, severity: warning}
            exp_annotations:
              summary: m1 waits over 150 ms for 1% of its pings to a1
              description: Check the network between them. Keep --election-timeout above ten round trips.

  - interval: 1m
    input_series:
      - series: etcd_mvcc_db_total_size_in_bytes{job="quorate", instance="m1"}
        values: 79x9 81x10
      - series: etcd_server_quota_backend_bytes{job="quorate", instance="m1"}
        values: 100x20
    alert_rule_test:
      - {alertname: QuorateSpaceLow, eval_time: 9m, exp_alerts: []}
      - alertname: QuorateSpaceLow
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: quorate, instance: m1, severity: critical}
            exp_annotations:
              summary: m1 has used over 80% of its quota or disk
              description: Puts fail once it is full. Compact, delete or add space; `quorate top` shows the largest prefixes.

  - interval: 1m
    input_series:
      - series: etcd_debugging_mvcc_current_revision{job="quorate", instance="m1"}
        values: 2000000x150
      - series: etcd_debugging_mvcc_compact_revision{job="quorate", instance="m1"}
        values: 5x150
      - series: etcd_debugging_mvcc_current_revision{job="quorate-compacting", instance="m1"}
        values: 2000000x150
      - series: etcd_debugging_mvcc_compact_revision{job="quorate-compacting", instance="m1"}
        values: 0x59 5x90
    alert_rule_test:
      - {alertname: QuorateNoCompaction, eval_time: 100m, exp_alerts: []}
      - alertname: QuorateNoCompaction
        eval_time: 140m
        exp_alerts:
          - exp_labels: {job: quorate, severity: warning}
            exp_annotations:
              summary: quorate keeps over a million revisions, and has not compacted for two hours
              description: History grows until it is compacted. Set --auto-compaction-retention.

  - interval: 1m
    input_series:
      - series: quorate_limit_used{job="quorate", instance="m1", limit="calls"}
        values: 79x9 81x10
      - series: quorate_limit{job="quorate", instance="m1", limit="calls"}
        values: 100x20
    alert_rule_test:
      - {alertname: QuorateLimitNear, eval_time: 9m, exp_alerts: []}
      - alertname: QuorateLimitNear
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: quorate, instance: m1, limit: calls, severity: warning}
            exp_annotations:
              summary: m1 has used over 80% of its limit on calls
              description: Beyond it, clients are refused. Find the client with `quorate status`, or raise the limit.

  - interval: 1m
    input_series:
      - series: quorate_backup_lag_seconds{job="quorate", instance="m1"}
        values: 1x4 60+60x10
    alert_rule_test:
      - {alertname: QuorateBackupBehind, eval_time: 9m, exp_alerts: []}
      - alertname: QuorateBackupBehind
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: quorate, severity: critical}
            exp_annotations:
              summary: The backup of quorate is over five minutes behind
              description: "`quorate status` names the problem."

  - interval: 1m
    input_series:
      - series: quorate_backup_last_gap_revision{job="quorate", instance="m1"}
        values: 7x69 90x10
    alert_rule_test:
      - {alertname: QuorateBackupGap, eval_time: 69m, exp_alerts: []}
      - alertname: QuorateBackupGap
        eval_time: 72m
        exp_alerts:
          - exp_labels: {job: quorate, severity: warning}
            exp_annotations:
              summary: The backup of quorate has a new gap
              description: The revisions in it cannot be restored. `quorate backup list` names them.

  - interval: 1m
    input_series:
      - series: quorate_standby_lag_seconds{job="quorate", instance="m1"}
        values: 1x4 60+60x10
    alert_rule_test:
      - {alertname: QuorateStandbyBehind, eval_time: 5m, exp_alerts: []}
      - alertname: QuorateStandbyBehind
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: quorate, severity: critical}
            exp_annotations:
              summary: The standby quorate is over a minute behind its source
              description: A forced promotion would lose the writes since. `quorate status` names the problem.

  - interval: 1m
    input_series:
      - series: quorate_alarm{job="quorate", instance="m1", alarm="NOSPACE"}
        values: 0x4 1x10
    alert_rule_test:
      - {alertname: QuorateAlarmRaised, eval_time: 4m, exp_alerts: []}
      - alertname: QuorateAlarmRaised
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: quorate, alarm: NOSPACE, severity: critical}
            exp_annotations:
              summary: quorate has a NOSPACE alarm
              description: Puts fail on all members. `quorate doctor` says what to do.

  # A week and ten minutes after the test's clock starts.
  - interval: 1m
    input_series:
      - series: quorate_certificate_expiry_timestamp_seconds{job="quorate", instance="m1", flag="--cert-file"}
        values: 605400x20
    alert_rule_test:
      - {alertname: QuorateCertificateExpiring, eval_time: 14m, exp_alerts: []}
      - alertname: QuorateCertificateExpiring
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job: quorate, instance: m1, flag: --cert-file, severity: warning}
            exp_annotations:
              summary: The certificate of --cert-file on m1 has under a week left
              description: Replace the file; no restart is needed.
