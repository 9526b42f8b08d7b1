# What the chart renders by default. tests/deploy/test_rendering.py fails if the two differ.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: batchwarden
  labels:
    app.kubernetes.io/name: batchwarden
    app.kubernetes.io/instance: batchwarden
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: batchwarden
      app.kubernetes.io/instance: batchwarden
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: batchwarden
  labels:
    app.kubernetes.io/name: batchwarden
    app.kubernetes.io/instance: batchwarden
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: batchwarden-jobs
  labels:
    app.kubernetes.io/name: batchwarden
    app.kubernetes.io/instance: batchwarden
rules:
  - apiGroups: [batchwarden.dev]
    resources: [batchjobs]
    # patch for the finalizer; create and delete for schedules and ttlAfterFinished.
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [batchwarden.dev]
    resources: [cronbatchjobs]
    verbs: [get, list, watch]
  - apiGroups: [batchwarden.dev]
    resources: [batchjobs/status, cronbatchjobs/status]
    verbs: [patch]
  - apiGroups: [batchwarden.dev]
    # For owner references, where the cluster enforces their permissions.
    resources: [cronbatchjobs/finalizers]
    verbs: [update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: batchwarden-cluster
  labels:
    app.kubernetes.io/name: batchwarden
    app.kubernetes.io/instance: batchwarden
rules:
  - apiGroups: [batchwarden.dev]
    resources: [batchjobclasses]
    verbs: [list, watch]
  - apiGroups: [batchwarden.dev]
    resources: [batchjobclasses/status]
    verbs: [patch]
  - apiGroups: [""]
    # Its uid tells this cluster from a rebuilt one.
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: batchwarden-view
  labels:
    app.kubernetes.io/name: batchwarden
    app.kubernetes.io/instance: batchwarden
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [batchwarden.dev]
    resources: [batchjobs, cronbatchjobs, batchjobclasses]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: batchwarden-edit
  labels:
    app.kubernetes.io/name: batchwarden
    app.kubernetes.io/instance: batchwarden
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [batchwarden.dev]
    resources: [batchjobs, cronbatchjobs]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: batchwarden-jobs
  labels:
    app.kubernetes.io/name: batchwarden
    app.kubernetes.io/instance: batchwarden
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: batchwarden-jobs}
subjects:
  - kind: ServiceAccount
    name: batchwarden
    namespace: batchwarden
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: batchwarden-cluster
  labels:
    app.kubernetes.io/name: batchwarden
    app.kubernetes.io/instance: batchwarden
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: batchwarden-cluster}
subjects:
  - kind: ServiceAccount
    name: batchwarden
    namespace: batchwarden
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: batchwarden
  labels:
    app.kubernetes.io/name: batchwarden
    app.kubernetes.io/instance: batchwarden
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: batchwarden
  labels:
    app.kubernetes.io/name: batchwarden
    app.kubernetes.io/instance: batchwarden
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: batchwarden}
subjects:
  - kind: ServiceAccount
    name: batchwarden
    namespace: batchwarden
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: batchwarden
  labels:
    app.kubernetes.io/name: batchwarden
    app.kubernetes.io/instance: batchwarden
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: batchwarden
      app.kubernetes.io/instance: batchwarden
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: batchwarden
        app.kubernetes.io/name: batchwarden
    spec:
      serviceAccountName: batchwarden
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: "batchwarden:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --installation-id=$(INSTALLATION_ID)
            - --poll-interval=10s
            - --lease-namespace=$(POD_NAMESPACE)
            - --metrics-address=:8080
            - --log-format=json
          env:
            - name: INSTALLATION_ID
              valueFrom: {configMapKeyRef: {name: batchwarden, key: installationId}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: metrics, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 16Mi}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: batchwarden
              app.kubernetes.io/instance: batchwarden
