# Runs echoprobe check against the Service, and so through the cluster's network.
apiVersion: batch/v1
kind: Job
metadata:
  name: echod-check
  labels:
    app.kubernetes.io/name: echod-check
spec:
  # Then it is removed, and the next apply runs it again.
  ttlSecondsAfterFinished: 3600
  backoffLimit: 6
  # Status 2 is tried again, since the Service may have no ready pod yet. A failed test is final.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes:
          operator: In
          values: [1, 64]
  template:
    metadata:
      labels:
        # Not echod, or the Service would send clients to this pod too.
        app.kubernetes.io/name: echod-check
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: check
          # Replace with the name under which you pushed the image.
          image: localhost/echod:latest
          imagePullPolicy: IfNotPresent
          command: ["/usr/bin/echoprobe", "check", "echod", "8007"]
          resources:
            requests:
              cpu: 100m
              memory: 16Mi
            limits:
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: ["ALL"]
