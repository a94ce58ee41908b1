apiVersion: apps/v1
kind: Deployment
metadata:
  name: encoder
  namespace: alleyfix
spec:
  strategy:
    rollingUpdate: { maxUnavailable: 1, maxSurge: 0 } # There may be no spare GPU.
  template:
    spec:
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: alleyfix
          image: alleyfix:encoder-gpu
          resources:
            requests: { memory: 6Gi, nvidia.com/gpu: 1 }
            limits: { memory: 12Gi, nvidia.com/gpu: 1 }
---
# This needs an adapter that offers Prometheus's metrics to Kubernetes.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: encoder
  namespace: alleyfix
spec:
  metrics:
    - type: Pods
      pods:
        metric: { name: alleyfix_waiting }
        target: { type: AverageValue, averageValue: "32" }
