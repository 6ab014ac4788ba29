nameOverride: ""
fullnameOverride: ""

image:
  # Where you pushed the Dockerfile's targets, as REPOSITORY:VERSION-cpu, -gpu and -train.
  repository: kni
  # The chart's appVersion if empty.
  version: ""
  # Pins a target, as in `cpu: sha256:…`.
  digests: {}
  pullPolicy: IfNotPresent
imagePullSecrets: []

## The server

replicaCount: 2
# Processes in each pod. They share one copy of the release.
workers: 1
# Threads follow the CPU limit. Without one, set KNI_THREADS in extraEnv.
# /tmp holds the item side of up to three releases, each of which must fit the memory limit.
resources:
  requests: {cpu: 500m, memory: 512Mi, ephemeral-storage: 3Gi}
  limits: {cpu: 1, memory: 1Gi}
# The emptyDir at /tmp, from which the releases in use are mapped.
scratch: {}
# Any other setting, as in `{name: KNI_SEEN_DAYS, value: "30"}`.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

gpu:
  # Takes the GPU image, asks for one GPU for each pod, and serves with --device cuda.
  enabled: false
  resource: nvidia.com/gpu
  runtimeClassName: ""

auth:
  # A Secret with `api-key` and, optionally, `read-key`. Without one, both keys are generated.
  existingSecret: ""
  # No keys at all, because a gateway does the checking. Turn networkPolicy on with it.
  # The Service must be a ClusterIP, and an Ingress must check callers itself.
  trustGateway: false

# Not /readyz: a pod that waits for the first release is healthy, and a restart would not help it.
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 60
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 5
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6

# How long a stopping pod still takes requests, while load balancers learn that it is going.
shutdownDelaySeconds: 5
# With no spare GPU for the extra pod, use maxSurge: 0 and maxUnavailable: 1.
rollingUpdate: {maxSurge: 1, maxUnavailable: 0}

podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# If empty, the pods prefer different nodes.
topologySpreadConstraints: []

service:
  type: ClusterIP
  port: 80
  annotations: {}

ingress:
  enabled: false
  className: ""
  annotations: {}
  hosts: []
  # Prefixes. `/` includes /metrics and /readyz, which need no key. For the API alone:
  # `[/recommend, /score, /similar, /explain, /events, /items, /attributes, /users, /release]`.
  paths: [/]
  # As in an Ingress: `[{secretName: kni-tls, hosts: [kni.example.com]}]`.
  tls: []

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # A percentage of the CPU request.
  targetCPUUtilization: 70
  behavior: {}

podDisruptionBudget:
  enabled: false
  maxUnavailable: 1

networkPolicy:
  enabled: false
  # Who may call the server, Prometheus and the ingress controller included.
  from:
    - podSelector: {}
  # Where the server may connect besides DNS and the bundled Redis. With an external Redis, an
  # empty list leaves egress open.
  egress: []

## The store

# Keeps recommenders in one Redis apart.
storeNamespace: default

redis:
  # One Redis with an append-only file. It has no replica: while it restarts, requests get a 503.
  enabled: true
  image: docker.io/library/redis:8
  # A Secret with `password`, which goes into a URL as it is. Without one, it is generated.
  existingSecret: ""
  # Half of the memory limit: rewriting the append-only file may need as much again.
  maxmemory: 1gb
  # `always` loses no event when the node fails, and makes every write wait for the disk.
  appendfsync: everysec
  resources:
    requests: {cpu: 100m, memory: 1Gi}
    limits: {memory: 2Gi}
  # Kubernetes does not let an upgrade change these two.
  persistence:
    size: 8Gi
    storageClass: ""
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 999
    runAsGroup: 999
    fsGroup: 999
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

# Used when redis.enabled is false.
externalRedis:
  # A Secret that holds the store's whole URL.
  existingSecret: ""
  key: url
  # A Secret of certificates, mounted at /etc/kni/redis for the URL to name.
  tlsSecret: ""

## Releases

demo:
  # Publishes a synthetic shop if no release is live. Left out when training is enabled.
  enabled: false
  resources:
    requests: {cpu: 250m, memory: 768Mi, ephemeral-storage: 64Mi}
    limits: {cpu: 2, memory: 2Gi}
  podAnnotations: {}
  podLabels: {}

training:
  # Archives new events, trains and publishes: on the schedule, and at once if no release is live.
  enabled: false
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  suspend: false
  # The interaction log: paths under /data, or s3://, gs://, az:// or https:// URLs.
  files: []
  # More flags for `kni train`, as in `[--items, /data/items.csv]`.
  args: []
  # Any volume source, mounted read-only at /data, as in `persistentVolumeClaim: {claimName: logs}`.
  data: {}
  # Credentials for object storage, as in `[{secretRef: {name: bucket}}]`.
  envFrom: []
  # Training has an account of its own, so that a cloud role for the bucket reaches no other pod.
  serviceAccount:
    create: true
    name: ""
    annotations: {}
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  # Archived events older than this leave Redis. null keeps them all.
  retentionDays: 90
  # The latest hours are left out of training, and the new model and the live one are compared on
  # them. 0 trains on everything, which leaves next to nothing to compare on.
  holdBackHours: 12
  # Each run goes on from the last, with `kni train --from`, which is fast enough to run hourly.
  # Lower holdBackHours to match.
  continue: false
  # Fails the job, instead of publishing, if the new model is clearly worse in that comparison.
  unlessWorse: false
  # Above 0, each new release is a canary for this share of users until you promote it.
  canaryPercent: 0
  keepReleases: 3
  # Trains on one GPU, with gpu.resource and gpu.runtimeClassName.
  gpu: false
  activeDeadlineSeconds: 21600
  # /tmp holds each download, and an unzipped copy of each text file and of the archive.
  # Ten million rows with long ids take 2 GB there.
  resources:
    requests: {cpu: 1, memory: 2Gi, ephemeral-storage: 4Gi}
    limits: {cpu: 4, memory: 8Gi}
  # Holds the only copy of the events that have left Redis, so it outlives `helm uninstall`.
  archive:
    existingClaim: ""
    size: 20Gi
    storageClass: ""
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}

## Monitoring

# These two need the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Names of alerts to leave out.
  disabled: []

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

## Every pod

# Training has its own.
serviceAccount:
  create: true
  name: ""
  annotations: {}

# Redis has its own, as its image has another user.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
