apiVersion: apps/v1
kind: Deployment
metadata:
  name: echod
  labels:
    app.kubernetes.io/name: echod
spec:
  replicas: 3
  selector:
    matchLabels:
      app.kubernetes.io/name: echod
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: echod
    spec:
      automountServiceAccountToken: false
      # More than shutdown_delay plus shutdown_timeout.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: echod
      containers:
        - name: echod
          # Replace with the name under which you pushed the image.
          image: localhost/echod:latest
          imagePullPolicy: IfNotPresent
          ports:
            - name: echo
              containerPort: 8007
            - name: metrics
              containerPort: 9807
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            periodSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 32Mi
            limits:
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: ["ALL"]
          volumeMounts:
            - name: settings
              # The image's /etc/echod.conf is a link into this directory.
              mountPath: /etc/echod.d
              readOnly: true
            - name: control
              mountPath: /run/echod
      volumes:
        - name: settings
          configMap:
            name: echod
        - name: control
          emptyDir: {}
