apiVersion: v1
kind: Service
metadata:
  name: echod
  labels:
    app.kubernetes.io/name: echod
spec:
  selector:
    app.kubernetes.io/name: echod
  ports:
    - name: echo
      port: 8007
      targetPort: echo
