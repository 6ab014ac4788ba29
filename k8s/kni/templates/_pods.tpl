{{/* Takes (list $ COMPONENT VALUES), where VALUES has podLabels and podAnnotations. */}}
{{- define "kni.podMetadata" -}}
labels:
  {{- include "kni.selectorLabels" (initial .) | nindent 2 }}
  {{- with (last .).podLabels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with (last .).podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes (list $ COMPONENT): what every pod has. */}}
{{- define "kni.podDefaults" -}}
{{- $ := first . }}
{{- $account := eq (last .) "training" | ternary "kni.trainingAccountName" "kni.serviceAccountName" -}}
serviceAccountName: {{ include $account $ }}
automountServiceAccountToken: false
{{- /* A Service called kni would otherwise set KNI_PORT to tcp://…, which is also a setting. */}}
enableServiceLinks: false
{{- with $.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes (list $ TARGET): what every container of one of the Dockerfile's targets has. */}}
{{- define "kni.containerDefaults" -}}
{{- $ := first . }}
{{- $image := $.Values.image -}}
image: {{ $image.repository }}:{{ default $.Chart.AppVersion $image.version }}-{{ last . }}
  {{- with get $image.digests (last .) }}@{{ . }}{{ end }}
imagePullPolicy: {{ $image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {{- toYaml $.Values.securityContext | nindent 2 }}
{{- end }}

{{/* Takes (list $ VALUES ON_GPU), where VALUES has nodeSelector, affinity and tolerations. */}}
{{- define "kni.placement" -}}
{{- $gpu := (first .).Values.gpu }}
{{- $placement := pick (index . 1) "nodeSelector" "affinity" "tolerations" | deepCopy }}
{{- if last . }}
{{- $toleration := dict "key" $gpu.resource "operator" "Exists" "effect" "NoSchedule" }}
{{- $_ := set $placement "tolerations" (append $placement.tolerations $toleration) }}
{{- $_ := set $placement "runtimeClassName" $gpu.runtimeClassName }}
{{- end }}
{{- range $field, $value := $placement }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ RESOURCES ON_GPU). */}}
{{- define "kni.resources" -}}
{{- $oneGpu := dict "limits" (dict (first .).Values.gpu.resource 1) }}
{{- merge (deepCopy (default dict (index . 1))) (ternary $oneGpu dict (last .)) | toYaml }}
{{- end }}

{{/* Takes a quantity, such as 500m or 2Gi, and gives it as a plain number. */}}
{{- define "kni.quantity" -}}
{{- $units := dict "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 0x1p10 "Mi" 0x1p20 "Gi" 0x1p30 "Ti" 0x1p40 }}
{{- $unit := regexFind "[A-Za-z]+$" (toString .) }}
{{- mulf (toString . | trimSuffix $unit) (get $units $unit | default 1) }}
{{- end }}

{{/* Takes (list $ SECRET KEY): the value in the cluster, in base64, or else a new one. */}}
{{- define "kni.lastingSecret" -}}
{{- $secret := lookup "v1" "Secret" (first .).Release.Namespace (index . 1) }}
{{- dig "data" (last .) (randAlphaNum 40 | b64enc) $secret | quote }}
{{- end }}
