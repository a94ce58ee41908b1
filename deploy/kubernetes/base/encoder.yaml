apiVersion: apps/v1
kind: Deployment
metadata:
  name: encoder
  labels: { app: encoder, alleyfix/role: service }
spec:
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: { app: encoder }
  template:
    metadata:
      labels: { app: encoder }
    spec:
      containers:
        - name: alleyfix
          args:
            - serve
            - --only=encoder
            - --listen=0.0.0.0:50051
            - --metrics=0.0.0.0:9090
            - --store=/data/maps
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { memory: 6Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: encoder
spec:
  clusterIP: None # Geo finds every replica, and takes them in turn.
  selector: { app: encoder }
  ports:
    - { name: grpc, port: 50051, targetPort: 50051 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: encoder
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: encoder }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: encoder
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: encoder }
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 60 }
