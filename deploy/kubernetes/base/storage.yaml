apiVersion: v1
kind: Namespace
metadata:
  name: alleyfix
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# Maps, closed alleys, tokens and models. It must have working file locks and atomic renames.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 200Gi }
