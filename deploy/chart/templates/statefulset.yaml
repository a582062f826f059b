{{- include "quorate.checkResize" . }}
{{- $scheme := include "quorate.scheme" . }}
{{- $secrets := dict "client" .Values.tls.clientSecret "peer" .Values.tls.peerSecret "backup" .Values.backup.keySecret -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "quorate.labels" . | nindent 4 }}
  annotations:
    quorate/size: {{ quote .Values.size }}
spec:
  replicas: {{ .Values.replicas | default .Values.size }}
  serviceName: {{ .Release.Name }}-peers
  # In order, the second pod would wait for the first, which cannot be ready alone.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "quorate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "quorate.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      containers:
        - name: quorate
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - quorate
            - --discover=dns:{{ include "quorate.peers" . }}
            - --cluster-size={{ .Values.size }}
            - --stop-in-turn
            - --data-dir=/var/lib/quorate/data
            - --listen-client-urls={{ $scheme }}://0.0.0.0:2379
            - --advertise-client-urls={{ $scheme }}://$(POD_NAME).{{ include "quorate.peers" . }}:2379
            - --listen-metrics-urls=http://0.0.0.0:2381
            {{- if .Values.tls.clientSecret }}
            - --cert-file=/etc/quorate/client/tls.crt
            - --key-file=/etc/quorate/client/tls.key
            - --trusted-ca-file=/etc/quorate/client/ca.crt
            - --client-cert-auth
            {{- end }}
            {{- if .Values.tls.peerSecret }}
            - --peer-cert-file=/etc/quorate/peer/tls.crt
            - --peer-key-file=/etc/quorate/peer/tls.key
            - --peer-trusted-ca-file=/etc/quorate/peer/ca.crt
            # The name is checked in place of the caller's address, which the DNS learns late.
            - --peer-cert-allowed-hostname={{ include "quorate.peers" . }}
            - --peer-skip-client-san-verification
            {{- end }}
            {{- with .Values.backup.url }}
            - {{ print "--backup-to=" . | quote }}
            {{- with $.Values.backup.freshStart }}
            - {{ print "--fresh-start=" . | quote }}
            {{- end }}
            {{- if $.Values.backup.keySecret }}
            - --backup-key-file=/etc/quorate/backup/key
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          {{- with .Values.backup.credentialsSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: client, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          # /livez needs no quorum, so only a process that hangs is restarted: after two minutes, and not before it has
          # first answered, since a large store starts slowly.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 86400
            terminationGracePeriodSeconds: 30
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 12
            # In place of the pod's whole day.
            terminationGracePeriodSeconds: 30
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: data, mountPath: /var/lib/quorate}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /etc/quorate/{{ $name }}}
            {{- end }}
            {{- end }}
      volumes:
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - {name: {{ $name }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      # A rollout ignores the disruption budget, so a member that is told to stop waits until the others are up.
      terminationGracePeriodSeconds: 86400
      automountServiceAccountToken: false
      # A Service named etcd would set ETCD_* variables.
      enableServiceLinks: false
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "quorate.selector" . | nindent 14 }}
      affinity:
        podAntiAffinity:
          {{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "quorate.selector" . | fromYaml)) }}
          {{- if eq .Values.spread "required" }}
          requiredDuringSchedulingIgnoredDuringExecution: [{{ toJson $apart }}]
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {{ toJson $apart }}}]
          {{- end }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      serviceAccountName: {{ quote .Values.serviceAccountName }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.storage.size }}}
