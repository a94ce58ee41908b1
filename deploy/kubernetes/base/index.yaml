apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: index
  labels: { app: index, alleyfix/role: service }
spec:
  replicas: 2 # Geo divides the sites among those that its --index-at names.
  serviceName: index
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: index }
  template:
    metadata:
      labels: { app: index }
    spec:
      containers:
        - name: alleyfix
          args:
            - serve
            - --only=index
            - --listen=0.0.0.0:50051
            - --metrics=0.0.0.0:9090
            - --store=/data/maps
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 8Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: index
spec:
  clusterIP: None
  selector: { app: index }
  ports:
    - { name: grpc, port: 50051, targetPort: 50051 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: index
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: index }
