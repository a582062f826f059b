{{/* Refuses an upgrade that would stall its own rollout, or cost the quorum. */}}
{{- define "quorate.checkResize" -}}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace .Release.Name }}
  {{- $size := int $.Values.size }}
  {{- $pods := int ($.Values.replicas | default $size) }}
  {{- $oldSize := int (dig "metadata" "annotations" "quorate/size" $size .) }}
  {{- $oldPods := int .spec.replicas }}
  {{- if and (gt $size $oldSize) (gt $oldPods $oldSize) }}
    {{- fail (printf "spares would stall the rollout: lower replicas to %d before you raise size" $oldSize) }}
  {{- else if and (ne $size $oldSize) (ne $pods $oldPods) }}
    {{- fail (printf "change size first, with replicas=%d, and replicas once that has rolled out" $oldPods) }}
  {{- else if le (mul 2 $pods) $oldPods }}
    {{- fail (printf "going from %d pods to %d may cost the quorum: remove fewer than half at a time" $oldPods $pods) }}
  {{- end }}
{{- end }}
{{- end }}
