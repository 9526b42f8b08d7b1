{{- if .Values.rbac.create }}
{{- $name := include "batchwarden.name" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-jobs
  labels:
    {{- include "batchwarden.labels" . | nindent 4 }}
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
# Even with watchNamespaces: a RoleBinding is deleted with its namespace, before the jobs there have been stopped.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-jobs
  labels:
    {{- include "batchwarden.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-jobs}
{{ include "batchwarden.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-cluster
  labels:
    {{- include "batchwarden.labels" . | nindent 4 }}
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
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-cluster
  labels:
    {{- include "batchwarden.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-cluster}
{{ include "batchwarden.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "batchwarden.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "batchwarden.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "batchwarden.subjects" . }}
{{- end }}
