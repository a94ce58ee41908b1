apiVersion: apps/v1
kind: Deployment
metadata:
  name: geo
  labels: { app: geo, alleyfix/role: service }
spec:
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: { app: geo }
  template:
    metadata:
      labels: { app: geo }
    spec:
      containers:
        - name: alleyfix
          args:
            - serve
            - --only=geo
            - --listen=0.0.0.0:50051
            - --metrics=0.0.0.0:9090
            - --store=/data/maps
            - --http=0.0.0.0:8051
            - --encoder-at=encoder:50051
            - --index-at=index-0.index:50051,index-1.index:50051
          envFrom:
            - secretRef: { name: redis }
          resources:
            requests: { cpu: "2", memory: 2Gi }
            limits: { memory: 8Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: geo
spec:
  type: LoadBalancer
  selector: { app: geo }
  ports:
    - { name: grpc, port: 50051, targetPort: 50051 }
    - { name: pages, port: 8051 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: geo
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: geo }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: geo
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: geo }
  minReplicas: 2
  maxReplicas: 50
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 60 }
