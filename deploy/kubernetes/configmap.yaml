apiVersion: v1
kind: ConfigMap
metadata:
  name: echod
  labels:
    app.kubernetes.io/name: echod
data:
  echod.conf: |
    port = 8007;
    # The pod's name, for echoprobe spread and watch.
    greeting = "{host}";
    # For kubectl exec, with echod --status, --clients, --reload or --inject.
    control_socket = "/run/echod/control";
    # Without a CPU limit, the default would follow the size of the node.
    worker_threads = 2;

    # With these, 1000 clients fit in the pod's memory limit, which counts sockets too.
    max_connections = 1000;
    backlog = 256;
    socket_buffer = 16384;
    max_buffer_mib = 32;
    # Or clients that vanish would keep their places for ever.
    tcp_keepalive = 300;

    # The kubelet probes the pod's own address.
    metrics_address = "*";
    metrics_port = 9807;

    # Connections keep arriving until every node has heard that the pod is leaving.
    shutdown_delay = 5;
    shutdown_timeout = 15;
