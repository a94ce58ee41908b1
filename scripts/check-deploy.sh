#!/usr/bin/env bash
# Applies the Kubernetes manifests to a real API server on loopback, and parses the Compose files.
# Needs alleyfix, etcd, kube-apiserver, kubectl, docker-compose and openssl on the PATH.
set -euo pipefail
work=$(mktemp -d)
trap '{ kill -9 $(jobs -p); wait; } 2>/dev/null || true; rm -rf "$work"' EXIT
(cd "$(dirname "$0")/.." && git ls-files --cached --others --exclude-standard deploy | tar c -T -) | tar x -C "$work"
cd "$work"
read -r client peer api < <(python3 -c 'import socket
print(*(each.getsockname()[1] for each in [socket.create_server(("127.0.0.1", 0)) for _ in range(3)]))')

for folder in deploy/secrets deploy/kubernetes/base/secrets; do
    alleyfix secure alleyfix.example:50051 --secrets $folder --no-tokens >/dev/null
done
ALLEYFIX_USER=1000:1000 docker-compose -f deploy/compose.yaml -f deploy/compose.gpu.yaml config --quiet
echo "Compose: valid"

token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >tokens.csv
openssl genrsa -out accounts.key 2048 2>/dev/null
etcd --data-dir etcd --listen-client-urls "http://127.0.0.1:$client" --advertise-client-urls "http://127.0.0.1:$client" \
    --listen-peer-urls "http://127.0.0.1:$peer" >etcd.log 2>&1 &
kube-apiserver --etcd-servers "http://127.0.0.1:$client" --cert-dir certs --bind-address 127.0.0.1 --secure-port "$api" \
    --advertise-address 127.0.0.1 --endpoint-reconciler-type none --token-auth-file tokens.csv \
    --service-cluster-ip-range 10.96.0.0/24 --service-account-issuer https://alleyfix.example \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key >api.log 2>&1 &
control=(kubectl --kubeconfig /dev/null --cache-dir cache --server "https://127.0.0.1:$api" --token "$token"
    --certificate-authority certs/apiserver.crt)
for try in $(seq 120); do
    "${control[@]}" get --raw /readyz >/dev/null 2>&1 && break
    [ "$try" != 120 ] || { tail api.log; exit 1; }
    sleep 1
done
for overlay in base gpu; do
    "${control[@]}" apply --validate=strict --warnings-as-errors --kustomize "deploy/kubernetes/$overlay" >applied
    echo "Kubernetes $overlay: $(wc -l <applied) objects accepted by $(kube-apiserver --version)"
done
