# Save as /etc/dask/dask.yaml on every machine that takes part; docs/deployment.md has the steps.
# Whoever reaches a Dask scheduler can run code on its workers, so only holders of this key are let in.
distributed:
  comm:
    require-encryption: true
    default-scheme: tls
    tls:
      ca-file: &pem /etc/dask/builders.pem
      scheduler: { cert: *pem }
      worker: { cert: *pem }
      client: { cert: *pem }
  scheduler:
    http: { routes: [] }
  worker:
    http: { routes: [] }
