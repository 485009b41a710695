# Watches the Service echod from every node, and serves the result to Prometheus.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: echod-monitor
  labels:
    app.kubernetes.io/name: echod-monitor
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: echod-monitor
  template:
    metadata:
      labels:
        app.kubernetes.io/name: echod-monitor
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9808"
    spec:
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
          effect: NoSchedule
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: monitor
          # Replace with the name under which you pushed the image.
          image: localhost/echod:latest
          imagePullPolicy: IfNotPresent
          command: ["/usr/bin/echoprobe", "watch", "--metrics", "*:9808", "--greeting",
                    "-C", "1", "-i", "1", "--timeout", "3", "echod", "8007"]
          ports:
            - name: metrics
              containerPort: 9808
          readinessProbe:
            httpGet:
              path: /metrics
              port: metrics
          resources:
            requests:
              cpu: 10m
              memory: 16Mi
            limits:
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: ["ALL"]
