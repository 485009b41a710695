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
  # One pod, so that kubectl logs shows the run that counts.
  backoffLimit: 0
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
          command:
            - /bin/sh
            - -c
            - |
              # The Service may have no ready pod yet.
              for _ in $(seq 100); do
                echoprobe -c 1 --timeout 1 echod 8007 --greeting >/dev/null 2>&1 && break
                sleep 2
              done
              exec echoprobe check --greeting echod 8007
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
