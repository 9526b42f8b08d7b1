{{- range include "batchwarden.classes" . | fromJsonArray }}
---
apiVersion: batchwarden.dev/v1alpha1
kind: BatchJobClass
metadata:
  name: {{ .name | quote }}
  labels:
    {{- include "batchwarden.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    {{- /*
    Helm refuses a release that holds both a new CRD and an object of its kind. So on a live cluster that lacks the CRD
    the class is a hook, marked as the release's own, and the next upgrade adopts it.
    */}}
    {{- if and (not ($.Capabilities.APIVersions.Has "batchwarden.dev/v1alpha1/BatchJobClass")) (include "batchwarden.isLive" $) }}
    helm.sh/hook: post-install,post-upgrade
    meta.helm.sh/release-name: {{ $.Release.Name | quote }}
    meta.helm.sh/release-namespace: {{ $.Release.Namespace | quote }}
    {{- end }}
spec:
  {{- toYaml .spec | nindent 2 }}
{{- end }}
