# kubectl create secret generic granary --from-literal=store=postgres://...
# kubectl apply -f deploy/kubernetes.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: granary
spec:
  replicas: 3
  selector:
    matchLabels: {app: granary}
  strategy:
    # A new silo is ready before an old one hands over its grains.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app: granary}
    spec:
      # The pause below, up to 10 s for HTTP requests, and the rest for grains.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      # Or the service would add GRANARY_ variables of its own.
      enableServiceLinks: false
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: granary}
      containers:
        - name: silo
          image: granary-service:1 # yours, from deploy/Dockerfile
          ports:
            - {name: silo, containerPort: 4100}
            - {name: http, containerPort: 8080}
          env:
            - name: GRANARY_STORE
              valueFrom:
                secretKeyRef: {name: granary, key: store}
            - name: GRANARY_ADVERTISE # silos dial each other directly, never through a service
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
          resources:
            # No limit on CPU: a silo that is throttled for long misses heartbeats.
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 1Gi}
          startupProbe:
            # A start may have to wait for crashed silos to be evicted.
            httpGet: {path: /livez, port: http}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            preStop: # until load balancers have heard that the pod is leaving
              sleep: {seconds: 5}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: granary
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: granary}
---
apiVersion: v1
kind: Service
metadata:
  name: granary
spec:
  selector: {app: granary}
  ports:
    - {name: http, port: 80, targetPort: http}
