{{- $server := list . "server" -}}
{{- $gpu := .Values.gpu.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "kni.fullname" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "kni.labels" $server | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {{- toYaml .Values.rollingUpdate | nindent 6 }}
  selector:
    matchLabels: {{- include "kni.selectorLabels" $server | nindent 6 }}
  template:
    metadata: {{- include "kni.podMetadata" (list . "server" .Values) | nindent 6 }}
    spec:
      {{- include "kni.podDefaults" $server | nindent 6 }}
      securityContext: {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- /* The server drains for up to 20 s, and then reports its counts to the store. */}}
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 30 }}
      containers:
        - name: kni
          {{- include "kni.containerDefaults" (list . (ternary "gpu" "cpu" $gpu)) | nindent 10 }}
          args:
            - serve
            {{- /* This is every IPv4 and IPv6 address, or IPv4 alone on a node without IPv6. */}}
            - "--host=::"
            - --port=8000
            - --workers={{ .Values.workers }}
            - --device
            - {{ ternary "cuda" "cpu" $gpu }}
            {{- if .Values.auth.trustGateway }}
            - --trust-gateway
            {{- end }}
          env:
            {{- include "kni.storeEnv" . | nindent 12 }}
            {{- if not .Values.auth.trustGateway }}
            - name: KNI_API_KEY
              valueFrom:
                secretKeyRef: {name: {{ include "kni.keysSecretName" . }}, key: api-key}
            - name: KNI_READ_KEY
              valueFrom:
                secretKeyRef: {name: {{ include "kni.keysSecretName" . }}, key: read-key, optional: true}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe: {{- toYaml .Values.startupProbe | nindent 12 }}
          readinessProbe: {{- toYaml .Values.readinessProbe | nindent 12 }}
          livenessProbe: {{- toYaml .Values.livenessProbe | nindent 12 }}
          {{- with .Values.shutdownDelaySeconds }}
          lifecycle:
            preStop:
              sleep: {seconds: {{ . }}}
          {{- end }}
          resources: {{- include "kni.resources" (list . .Values.resources $gpu) | nindent 12 }}
          volumeMounts:
            {{- include "kni.volumeMounts" . | nindent 12 }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- include "kni.volumes" (list . .Values.scratch) | nindent 8 }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "kni.selectorLabels" $server | nindent 14 }}
        {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- include "kni.placement" (list . .Values $gpu) | trim | nindent 6 }}
