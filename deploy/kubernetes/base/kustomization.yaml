apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: alleyfix
resources: [storage.yaml, network.yaml, redis.yaml, geo.yaml, encoder.yaml, index.yaml, ingest.yaml]
patches:
  - path: service-pod.yaml
    target: { labelSelector: alleyfix/role=service }
# From: alleyfix secure HOST:50051 --secrets deploy/kubernetes/base/secrets --no-tokens
secretGenerator:
  - name: alleyfix
    files: [secrets/certificate.pem, secrets/key.pem, secrets/service.token, secrets/address]
  - name: redis
    envs: [secrets/redis.env]
