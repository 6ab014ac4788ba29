{{/* Takes (list $ ONLY_FIRST): the spec of a Job that runs files/retrain.sh. */}}
{{- define "kni.trainingJobSpec" -}}
{{- $ := first . }}
{{- $training := $.Values.training }}
{{- if not $training.files }}
{{- fail "training needs your interaction log in training.files: paths under /data, or URLs" }}
{{- end -}}
backoffLimit: 2
activeDeadlineSeconds: {{ int $training.activeDeadlineSeconds }}
template:
  metadata: {{- include "kni.podMetadata" (list $ "training" $training) | nindent 4 }}
  spec:
    {{- include "kni.podDefaults" (list $ "training") | nindent 4 }}
    securityContext: {{- toYaml $.Values.podSecurityContext | nindent 6 }}
    restartPolicy: Never
    initContainers:
      - {{ include "kni.waitForStore" $ | indent 8 | trim }}
    containers:
      - name: train
        {{- include "kni.containerDefaults" (list $ "train") | nindent 8 }}
        command:
          - sh
          - -c
          - | {{- $.Files.Get "files/retrain.sh" | trim | nindent 12 }}
          - retrain.sh
        args:
          - /archive
          {{- range concat $training.files $training.args }}
          - {{ kindIs "string" . | ternary . (toJson .) | quote }}
          {{- end }}
          - --device={{ ternary "cuda" "cpu" $training.gpu }}
        env:
          {{- include "kni.storeEnv" $ | nindent 10 }}
          - {name: KNI_KEEP, value: {{ quote $training.keepReleases }}}
          {{- if not (kindIs "invalid" $training.retentionDays) }}
          - {name: KNI_RETENTION_DAYS, value: {{ quote $training.retentionDays }}}
          {{- end }}
          - {name: HOLD_BACK_HOURS, value: {{ quote $training.holdBackHours }}}
          - {name: KNI_UNLESS_WORSE, value: {{ quote $training.unlessWorse }}}
          {{- if $training.continue }}
          - {name: CONTINUE, value: "yes"}
          {{- end }}
          {{- with $training.canaryPercent }}
          - {name: CANARY_PERCENT, value: {{ quote . }}}
          {{- end }}
          {{- if last . }}
          - {name: ONLY_FIRST, value: "yes"}
          {{- end }}
          {{- with $training.extraEnv }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
        {{- with $training.envFrom }}
        envFrom: {{- toYaml . | nindent 10 }}
        {{- end }}
        resources: {{- include "kni.resources" (list $ $training.resources $training.gpu) | nindent 10 }}
        volumeMounts:
          {{- include "kni.volumeMounts" $ | nindent 10 }}
          - {name: archive, mountPath: /archive}
          {{- if $training.data }}
          - {name: data, mountPath: /data, readOnly: true}
          {{- end }}
          {{- with $training.extraVolumeMounts }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
    volumes:
      {{- include "kni.volumes" (list $ dict) | nindent 6 }}
      - name: archive
        persistentVolumeClaim: {claimName: {{ include "kni.archiveClaimName" $ }}}
      {{- range $kind, $source := $training.data }}
      {{- /* A read-only mount is not enough: fsGroup would still change the files' group and mode. */}}
      {{- if has $kind (list "persistentVolumeClaim" "csi" "nfs") }}
      {{- $source = set (deepCopy $source) "readOnly" true }}
      {{- end }}
      - name: data
        {{- dict $kind $source | toYaml | nindent 8 }}
      {{- end }}
      {{- with $training.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
    {{- include "kni.placement" (list $ $training $training.gpu) | trim | nindent 4 }}
{{- end }}
