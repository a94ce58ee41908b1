apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: closed-by-default
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
  ingress:
    - from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
      ports: [{ port: 9090 }]
  egress:
    - to: [{ podSelector: {} }] # Each pod says whom it takes calls from.
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: public
spec:
  podSelector:
    matchExpressions: [{ key: app, operator: In, values: [geo, ingest] }]
  ingress:
    - ports: [{ port: 50051 }, { port: 8051 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: encoder
spec:
  podSelector: { matchLabels: { app: encoder } }
  ingress:
    - from: [{ podSelector: { matchExpressions: [{ key: app, operator: In, values: [geo, ingest] }] } }]
      ports: [{ port: 50051 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: weights
spec:
  podSelector:
    matchExpressions: [{ key: app, operator: In, values: [encoder, ingest] }]
  policyTypes: [Egress]
  egress:
    - ports: [{ port: 443 }] # To download the encoder's weights, and the local features'.
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: index
spec:
  podSelector: { matchLabels: { app: index } }
  ingress:
    - from: [{ podSelector: { matchLabels: { app: geo } } }]
      ports: [{ port: 50051 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: redis
spec:
  podSelector: { matchLabels: { app: redis } }
  ingress:
    - from: [{ podSelector: { matchLabels: { app: geo } } }]
      ports: [{ port: 6379 }]
