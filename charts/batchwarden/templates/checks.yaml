{{- /* Renders nothing. These are here because a values schema can't word its own messages. */ -}}

{{- if not (regexMatch "^[a-z0-9][a-z0-9_-]{0,62}$" (.Values.installationId | default "")) }}
  {{- fail "installationId: write up to 63 lowercase letters, digits, _ and -, such as prod-eu. Keep it fixed, and unique among live clusters." }}
{{- end }}

{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace (include "batchwarden.name" .) }}
{{- $before := dig "metadata" "annotations" "batchwarden.dev/installation-id" .Values.installationId $running }}
{{- if ne $before .Values.installationId }}
  {{- fail (printf "installationId: it is %s, and under another id the operator would abandon the jobs in flight. Keep it, or let them finish, uninstall and install again." $before) }}
{{- end }}

{{- if not .Values.image.repository }}
  {{- fail "image.repository: no image is published. Build the Dockerfile, push it to your registry, and write its name here." }}
{{- else if regexMatch "[:@][^/]*$" .Values.image.repository }}
  {{- fail "image.repository: write the name alone, and the rest in image.tag or image.digest." }}
{{- end }}

{{- if not (regexMatch "^[0-9]{1,6}([.][0-9]+)?(ms|s|m)$" (toString .Values.pollInterval)) }}
  {{- fail "pollInterval: write a duration with its unit, such as 10s or 1m." }}
{{- end }}

{{- range .Values.watchNamespaces }}
  {{- if not (regexMatch "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$" .) }}
    {{- fail (printf "watchNamespaces: %q is not a namespace's name. List each in full, or none to watch them all." .) }}
  {{- end }}
{{- end }}

{{- with .Values.google }}
  {{- if and .serviceAccount (not (regexMatch "^[a-z0-9.-]+@[a-z0-9.-]+[.]gserviceaccount[.]com$" .serviceAccount)) }}
    {{- fail "google.serviceAccount: write the service account's email, such as batchwarden@acme-batch.iam.gserviceaccount.com." }}
  {{- else if and .serviceAccount .credentialsSecret }}
    {{- fail "google.serviceAccount is for GKE, and google.credentialsSecret would override it. Write only one." }}
  {{- else if and .serviceAccount (not $.Values.serviceAccount.create) }}
    {{- fail "google.serviceAccount needs serviceAccount.create. Annotate your own ServiceAccount with iam.gke.io/gcp-service-account instead." }}
  {{- else if and .tokenAudience (not .credentialsSecret) }}
    {{- fail "google.tokenAudience needs google.credentialsSecret: write the name of the Secret that holds the credential configuration." }}
  {{- end }}
{{- end }}

{{- $paths := dict }}
{{- range $class := include "batchwarden.classes" . | fromJsonArray }}
  {{- if or (gt (len .name) 253) (not (regexMatch "^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$" .name)) }}
    {{- fail (printf "%s.name: write lowercase letters, digits and -, such as team-ml." .path) }}
  {{- else if hasKey $paths .name }}
    {{- fail (printf "%s.name: %s is named %s too. Give each class a name of its own." .path (get $paths .name) .name) }}
  {{- end }}
  {{- $_ := set $paths .name .path }}

  {{- if not .spec.namespaces }}
    {{- fail (printf "%s.spec.namespaces: list the namespaces that may use the class, or write ['*'] for all." .path) }}
  {{- end }}

  {{- /* On a first install the class is a hook, which the API server would refuse only after the rest is installed. */ -}}
  {{- range .spec.regions }}
    {{- if and (kindIs "map" .) (ne (empty .subnetwork) (empty $class.spec.network)) }}
      {{- fail (printf "%s.spec: Batch needs network and subnetwork together. Write network and a subnetwork for every region, or neither for the default network." $class.path) }}
    {{- end }}
  {{- end }}

  {{- /* Helm 3 adopts a custom resource without applying it, so an edit to the class would be lost in silence. */ -}}
  {{- if and (hasPrefix "v3." $.Capabilities.HelmVersion.Version) (include "batchwarden.isLive" $) }}
    {{- fail (printf "%s needs Helm 4. With Helm 3, leave it out and apply the BatchJobClass as a manifest of its own." .path) }}
  {{- end }}
{{- end }}
