apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: echod
  labels:
    app.kubernetes.io/name: echod
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: echod
