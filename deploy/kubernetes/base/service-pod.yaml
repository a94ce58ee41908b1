# What all four services' pods share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: alleyfix
          image: alleyfix:cpu
          env:
            - { name: ALLEYFIX_SECRETS, value: /secrets }
            - { name: ALLEYFIX_TOKENS, value: /data/tokens.json }
            - name: ALLEYFIX_CORES
              valueFrom:
                resourceFieldRef: { resource: requests.cpu }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: metrics, containerPort: 9090 }
          # Kubernetes' own gRPC probe has no TLS and no token.
          readinessProbe: { exec: { command: [alleyfix, probe] }, periodSeconds: 10, timeoutSeconds: 8, failureThreshold: 2 }
          startupProbe: { tcpSocket: { port: metrics }, periodSeconds: 5, failureThreshold: 240 }
          livenessProbe: { tcpSocket: { port: metrics }, periodSeconds: 20, timeoutSeconds: 5 }
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } } # Until no new connection is sent here.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: secrets, mountPath: /secrets, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, persistentVolumeClaim: { claimName: data } }
        - { name: secrets, secret: { secretName: alleyfix, defaultMode: 288 } } # 0440
        - { name: tmp, emptyDir: {} }
