# Three replicas of knnd, with a GPU and a volume each. It needs an image built from Containerfile,
# and the Secret "knnd"; replicas.md in the manual has the commands.

# For queries. It leads only to replicas that are ready.
apiVersion: v1
kind: Service
metadata:
  name: knnd
spec:
  selector:
    app.kubernetes.io/name: knnd
  ports:
    - name: knnd
      port: 7411
      targetPort: knnd
---
# For loads, which must reach every replica: knnd-0.knnd-replicas, and so on.
apiVersion: v1
kind: Service
metadata:
  name: knnd-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: knnd
  ports:
    - name: knnd
      port: 7411
      targetPort: knnd
    - name: http
      port: 9411
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: knnd
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: knnd
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: knnd
spec:
  replicas: 3
  serviceName: knnd-replicas
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: knnd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: knnd
    spec:
      # k3s and RKE2 give a pod the driver only with this. A cluster without the class rejects it.
      # runtimeClassName: nvidia
      # More than the pause before the stop, drain-timeout and device-timeout together.
      terminationGracePeriodSeconds: 100
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7411
        runAsGroup: 7411
        fsGroup: 7411
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - key: nvidia.com/gpu
          operator: Exists
          effect: NoSchedule
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: knnd
      containers:
        - name: knnd
          image: registry.example.org/knnd:1.0.0
          args:
            - --listen=0.0.0.0:7411
            - --http=0.0.0.0:9411
            - --device=gpu
            - --data-dir=/var/lib/knnd/indexes
            - --tls-certificate=/run/secrets/knnd/server.pem
            - --tls-key=/run/secrets/knnd/server.key
            - --query-token-file=/run/secrets/knnd/query.token
            - --admin-token-file=/run/secrets/knnd/admin.token
          env:
            # Compiled kernels, so that a restart need not compile them again.
            - name: XDG_CACHE_HOME
              value: /var/lib/knnd/cache
            - name: CUDA_CACHE_PATH
              value: /var/lib/knnd/cache/nvidia
          ports:
            - name: knnd
              containerPort: 7411
            - name: http
              containerPort: 9411
          resources:
            requests:
              cpu: "4"
              memory: 16Gi
              nvidia.com/gpu: 1
            limits:
              # The defaults of host-memory and max-queue follow this.
              memory: 16Gi
              nvidia.com/gpu: 1
          # Not /readyz, which would set a limit on how long indexes may take to restore.
          startupProbe:
            httpGet:
              path: /livez
              port: http
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 1
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet:
              path: /livez
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          lifecycle:
            # SIGTERM closes the port at once, so let every node take the pod out of the Service first.
            preStop:
              exec:
                command: [sleep, "5"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /var/lib/knnd
            - name: secrets
              mountPath: /run/secrets/knnd
              readOnly: true
            - name: scratch
              mountPath: /tmp
      volumes:
        - name: secrets
          secret:
            secretName: knnd
            defaultMode: 288 # 0440 in octal
        - name: scratch
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 50Gi
