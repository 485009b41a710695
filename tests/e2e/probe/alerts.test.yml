# For promtool test rules. "gone" has one long outage, "blip" a short one, and "lossy" a dead backend.
rule_files: [../../../deploy/monitor/alerts.yml]
evaluation_interval: 15s
tests:
  - interval: 15s
    input_series:
      - series: echoprobe_up{instance="gone", target="echod:8007"}
        values: 1x7 0x11 1x20
      - series: echoprobe_up{instance="blip", target="echod:8007"}
        values: 1x11 0x2 1x20
      - series: echoprobe_connections_total{instance="lossy", target="echod:8007", result="ok"}
        values: 0+10x80
      - series: echoprobe_connections_total{instance="lossy", target="echod:8007", result="failed"}
        values: 0+5x80
      - series: echoprobe_connections_total{instance="blip", target="echod:8007", result="ok"}
        values: 0+15x80
      - series: echoprobe_connections_total{instance="blip", target="echod:8007", result="failed"}
        values: 0x11 30x68
    alert_rule_test:
      - {eval_time: 2m30s, alertname: EchoPathDown}
      - eval_time: 3m30s
        alertname: EchoPathDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: gone, target: "echod:8007"}
            exp_annotations: {summary: "gone has had an outage to echod:8007 for a minute"}
      - {eval_time: 6m, alertname: EchoPathDown}
      - {eval_time: 6m, alertname: EchoPathLossy}
      - eval_time: 15m
        alertname: EchoPathLossy
        exp_alerts:
          - exp_labels: {severity: warning, instance: lossy, target: "echod:8007"}
            exp_annotations: {summary: "Over 2% of the connections from lossy to echod:8007 fail"}
