{{- if .Values.networkPolicy }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "quorate.selector" . | nindent 6 }}
  ingress:
    - ports: [{port: 2379}, {port: 2381}]
    - ports: [{port: 2380}]
      from:
        - podSelector:
            matchLabels: {{- include "quorate.selector" . | nindent 14 }}
{{- end }}
