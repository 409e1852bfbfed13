# Replicas of driftd on an existing PostgreSQL database. docs/operations.md creates the two Secrets.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftd
spec:
  replicas: 3
  selector:
    matchLabels: {app: driftd}
  template:
    metadata:
      labels: {app: driftd}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # A Service could otherwise define DRIFT_* variables.
      terminationGracePeriodSeconds: 35 # The preStop delay, and then driftd's drain of 20 s.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: driftd}
      containers:
        - name: driftd
          image: registry.example.org/driftfield:0.2.0 # Replace it with your own build.
          ports:
            - {name: grpc, containerPort: 50151}
            - {name: metrics, containerPort: 50152}
          env:
            - name: DRIFT_STORE
              valueFrom:
                secretKeyRef: {name: driftd, key: store-url}
            - name: DRIFT_TOKEN
              valueFrom:
                secretKeyRef: {name: driftd, key: token}
            - name: DRIFT_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: driftd, key: read-token, optional: true}
            - {name: DRIFT_TLS_CERT, value: /etc/driftd/tls.crt}
            - {name: DRIFT_TLS_KEY, value: /etc/driftd/tls.key}
            - {name: DRIFT_SCRATCH, value: /scratch}
            - {name: DRIFT_MAX_SCRATCH, value: 16GiB}
            - {name: DRIFT_METRICS_LISTEN, value: "0.0.0.0:50152"}
            - {name: DRIFT_LOG_FORMAT, value: json}
          # driftd derives its threads and its memory budget from these limits.
          resources:
            requests: {cpu: "2", memory: 4Gi, ephemeral-storage: 17Gi}
            limits: {cpu: "2", memory: 4Gi, ephemeral-storage: 17Gi}
          # Kubernetes' own gRPC probe does not support TLS. No probe depends on the database, so an
          # outage of it restarts no replica.
          startupProbe:
            exec: {command: [driftd, --check]}
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 30
          readinessProbe:
            exec: {command: [driftd, --check]}
            periodSeconds: 10
            timeoutSeconds: 10
          livenessProbe:
            exec: {command: [driftd, --check]}
            periodSeconds: 30
            timeoutSeconds: 10
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]} # Until the Service stops routing to this pod.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tls, mountPath: /etc/driftd, readOnly: true}
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: tls
          secret: {secretName: driftd-tls, defaultMode: 288} # 0440.
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: driftd
spec:
  selector: {app: driftd}
  ports:
    - {name: grpc, port: 50151, targetPort: grpc}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: driftd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: driftd}
