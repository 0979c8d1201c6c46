# Three nodes on a Redis that you run. Plugins arrive by `thallo plugin push`. See docs/guides/install.md.
#
#   kubectl create secret generic thallo --from-literal=REDIS_URL=... --from-literal=THALLO_TOKEN=...

apiVersion: v1
kind: ConfigMap
metadata:
  name: thallo
data:
  thallo.toml: |
    [store]
    url = "${REDIS_URL}"

    [http]
    listen = "0.0.0.0:7420"
    token = "${THALLO_TOKEN}"

    [loader]
    accept_pushed = true
    dir = "/var/lib/thallo/plugins"
    state_dir = "/var/lib/thallo/state"
    cache_dir = "/var/lib/thallo/cache"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: thallo
spec:
  replicas: 3
  selector:
    matchLabels: { app: thallo }
  template:
    metadata:
      labels: { app: thallo }
    spec:
      # Longer than `preStop`, `node.drain`, and the 7 seconds that a node may take to hand jobs back and leave.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: thallo
          # Built from config/Dockerfile.
          image: thallo:0.1.0
          envFrom:
            - secretRef: { name: thallo }
          ports:
            - { name: http, containerPort: 7420 }
          # A Service goes on sending to a pod for a moment after it is told to stop, and an idle node exits at once.
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] }
          # A probe's default timeout is 1 second, which a node can miss while its plugins use every core.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            # By default, half of this is `node.memory`.
            limits: { memory: 2Gi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/thallo, readOnly: true }
            - { name: scratch, mountPath: /var/lib/thallo }
      volumes:
        - name: config
          configMap: { name: thallo }
        - name: scratch
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: thallo
spec:
  selector: { app: thallo }
  ports:
    - { name: http, port: 7420, targetPort: http }
