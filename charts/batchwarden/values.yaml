# Required. Marks Batch jobs as this installation's: up to 63 lowercase letters, digits, _ and -, such as prod-eu.
# Keep it when you rebuild the cluster, and never give it to two live clusters.
installationId: ""

image:
  # Required. No image is published: build the Dockerfile, and push it to a registry of your own.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# How the operator signs in to Google Cloud. With none of these, it is its Kubernetes ServiceAccount's own
# principal under Workload Identity Federation for GKE.
google:
  # On GKE: the email of a Google service account to act as.
  serviceAccount: ""
  # Off GKE: a Secret in the release's namespace that holds a credential configuration or a key.
  credentialsSecret: ""
  credentialsKey: credentials.json
  # For a credential configuration: the audience of a token to mount at /var/run/secrets/google/token.
  tokenAudience: ""

# BatchJobClasses to make, which needs Helm 4. Helm never deletes one, even if you take it off the list, because jobs in
# flight need it for their next attempt.
classes: []
#   - name: ml
#     spec:
#       namespaces: [ml]
#       default: true
#       project: acme-ml
#       serviceAccount: runner@acme-ml.iam.gserviceaccount.com
#       regions: [{name: us-central1}]

# One more, made if `spec` is given. Its `default` is true unless `spec` says otherwise.
defaultClass:
  name: default
  spec: {}
  #   namespaces: ["team-*"]
  #   project: acme-batch
  #   serviceAccount: runner@acme-batch.iam.gserviceaccount.com
  #   regions: [{name: us-central1}, {name: us-east4}]

# Watch only these namespaces, which need not exist yet. The operator's role is still bound across the cluster, so that
# it can stop the jobs of a namespace that is being deleted. Default: all.
watchNamespaces: []
pollInterval: 10s
# json or text.
logFormat: json

# One leads, and the others stand by.
replicas: 2
# Made only with two replicas or more.
podDisruptionBudget:
  enabled: true

crds:
  # They are upgraded with the release, and stay when it is uninstalled.
  install: true

rbac:
  # The operator's own roles.
  create: true
  # Add jobs and schedules to the built-in view, edit and admin roles. Without this, bind the chart's
  # view and edit roles to those who may spend money.
  aggregate: true

# A ValidatingAdmissionPolicy: only those who may patch batchjobs/status may take the operator's finalizer off a job
# that is being deleted. Without it, a tenant can leave a Batch job running outside its class's limits.
finalizerPolicy:
  enabled: true

serviceAccount:
  create: true
  # Default: the name of the Deployment.
  name: ""
  annotations: {}

metrics:
  # Serves the probes too.
  port: 8080
  service:
    enabled: false
    annotations: {}
  # These two need the Prometheus Operator. A ServiceMonitor brings the Service with it.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap, for Grafana's sidecar to find by its labels.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"
    annotations: {}

resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 1Gi

# Together these meet the restricted Pod Security level. Where the platform assigns ids, set the three to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Default: on different nodes where possible.
topologySpreadConstraints: []

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
extraContainers: []
