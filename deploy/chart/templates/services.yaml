apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
spec:
  selector: {{- include "quorate.selector" . | nindent 4 }}
  ports:
    - {name: client, port: 2379, targetPort: client}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-peers
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # No pod is ready until they have found each other.
  publishNotReadyAddresses: true
  selector: {{- include "quorate.selector" . | nindent 4 }}
  ports:
    - {name: peer, port: 2380}
    - {name: metrics, port: 2381}
