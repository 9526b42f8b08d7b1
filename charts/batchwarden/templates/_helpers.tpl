{{- define "batchwarden.name" -}}
{{- ternary .Release.Name (printf "%s-batchwarden" .Release.Name) (contains "batchwarden" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{- define "batchwarden.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "batchwarden.name" .) -}}
{{- end -}}

{{- define "batchwarden.selector" -}}
app.kubernetes.io/name: batchwarden
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "batchwarden.labels" -}}
{{ include "batchwarden.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Of a namespaced object. It ends with the labels, so that more can follow. */}}
{{- define "batchwarden.metadata" -}}
name: {{ include "batchwarden.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "batchwarden.labels" . | nindent 2 }}
{{- end -}}

{{- define "batchwarden.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "batchwarden.serviceAccount" . | quote }}
    namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{/* Empty under `helm template`, and so under Argo CD, which look nothing up. */}}
{{- define "batchwarden.isLive" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" }}yes{{ end -}}
{{- end -}}

{{/* Every class to make, as a JSON list of {name, spec, path}. The path says where in the values it is written. */}}
{{- define "batchwarden.classes" -}}
{{- $classes := list -}}
{{- with .Values.defaultClass.spec -}}
  {{- $spec := ternary . (set (deepCopy .) "default" true) (hasKey . "default") -}}
  {{- $classes = append $classes (dict "name" $.Values.defaultClass.name "spec" $spec "path" "defaultClass") -}}
{{- end -}}
{{- range $index, $class := .Values.classes -}}
  {{- $classes = append $classes (dict "name" .name "spec" .spec "path" (printf "classes[%d]" $index)) -}}
{{- end -}}
{{- toJson $classes -}}
{{- end -}}
