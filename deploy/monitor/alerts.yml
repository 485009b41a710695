# Prometheus alert rules for echoprobe watch --metrics.
groups:
  - name: echoprobe
    rules:
      - alert: EchoPathDown
        expr: echoprobe_up == 0
        # A fail-over or a roll-out is over sooner.
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has had an outage to {{ $labels.target }} for a minute"

      # With one dead backend, echoprobe_up keeps returning to 1.
      - alert: EchoPathLossy
        expr: >
          rate(echoprobe_connections_total{result="failed"}[5m])
          / ignoring (result) sum without (result) (rate(echoprobe_connections_total[5m]))
          > 0.02
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Over 2% of the connections from {{ $labels.instance }} to {{ $labels.target }} fail"
