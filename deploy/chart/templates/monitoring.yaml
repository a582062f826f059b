{{- /* The rules take each job for one cluster. */}}
{{- $job := printf "quorate/%s/%s" .Release.Namespace .Release.Name }}
{{- /* `--reuse-values` brings no defaults for values that the installed chart lacked. */}}
{{- $monitoring := .Values.monitoring | default dict }}
{{- $labels := merge (include "quorate.labels" . | fromYaml) ($monitoring.labels | default dict) }}
{{- if $monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "quorate.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      relabelings: [{targetLabel: job, replacement: {{ quote $job }}}]
{{- end }}
{{- if $monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec: {{ .Files.Get "alerts.yaml" | replace ".*quorate.*" $job | fromYaml | toJson }}
{{- end }}
