{{- define "kni.demoJobSpec" -}}
backoffLimit: 2
activeDeadlineSeconds: 1800
template:
  metadata: {{- include "kni.podMetadata" (list . "demo" .Values.demo) | nindent 4 }}
  spec:
    {{- include "kni.podDefaults" (list . "demo") | nindent 4 }}
    securityContext: {{- toYaml .Values.podSecurityContext | nindent 6 }}
    restartPolicy: Never
    initContainers:
      - {{ include "kni.waitForStore" . | indent 8 | trim }}
    containers:
      - name: demo
        {{- include "kni.containerDefaults" (list . "train") | nindent 8 }}
        args: [demo, --device=cpu]
        env:
          {{- include "kni.storeEnv" . | nindent 10 }}
          - {name: KNI_DEMO_PUBLISH_TO, value: $(KNI_STORE)}
        resources: {{- toYaml .Values.demo.resources | nindent 10 }}
        volumeMounts: {{- include "kni.volumeMounts" . | nindent 10 }}
    volumes: {{- include "kni.volumes" (list . dict) | nindent 6 }}
    {{- include "kni.placement" (list . .Values.training false) | trim | nindent 4 }}
{{- end }}

{{- /*
Not a hook: `helm install --wait` runs those once the servers are ready, and they are not ready
without a release. A Job cannot be changed, so its name follows its spec.
*/}}
{{- if and .Values.demo.enabled (not .Values.training.enabled) }}
{{- $spec := include "kni.demoJobSpec" . }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "kni.fullname" . }}-demo-{{ sha256sum $spec | trunc 8 }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kni.labels" (list . "demo") | nindent 4 }}
spec: {{- $spec | nindent 2 }}
{{- end }}
