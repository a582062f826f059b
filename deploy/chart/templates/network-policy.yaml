{{- if .Values.networkPolicy }}
{{- /* Policies add up, so this one would open the client port in a namespace that its owner has closed. */}}
{{- range (lookup "networking.k8s.io/v1" "NetworkPolicy" .Release.Namespace "").items }}
  {{- if and (empty .spec.podSelector) (has "Ingress" .spec.policyTypes) (empty $.Values.networkPolicyClients) }}
    {{- fail (printf "the NetworkPolicy %s restricts the whole namespace, and the chart's own would admit anyone: name the clients in networkPolicyClients" .metadata.name) }}
  {{- end }}
{{- end }}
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
    - ports: [{port: 2379}]
      from: {{ toJson .Values.networkPolicyClients }}
    - ports: [{port: 2381}]
    - ports: [{port: 2380}]
      from:
        - podSelector:
            matchLabels: {{- include "quorate.selector" . | nindent 14 }}
{{- end }}
