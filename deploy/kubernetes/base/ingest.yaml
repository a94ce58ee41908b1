apiVersion: apps/v1
kind: Deployment
metadata:
  name: ingest
  labels: { app: ingest, alleyfix/role: service }
spec:
  replicas: 1
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: ingest }
  template:
    metadata:
      labels: { app: ingest }
    spec:
      containers:
        - name: alleyfix
          args:
            - serve
            - --only=ingest
            - --listen=0.0.0.0:50051
            - --metrics=0.0.0.0:9090
            - --store=/data/maps
            - --encoder-at=encoder:50051
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { memory: 16Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: ingest
spec:
  type: LoadBalancer
  selector: { app: ingest }
  ports:
    - { name: grpc, port: 50054, targetPort: 50051 }
