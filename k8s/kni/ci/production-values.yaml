# Every option that goes with the bundled Redis, and nightly training from a volume.
workers: 2
resources:
  requests: {cpu: 2, memory: 1Gi}
  limits: {cpu: 2, memory: 1Gi}
extraEnv:
  - {name: KNI_SEEN_DAYS, value: "30"}
podLabels: {team: discovery}
podAnnotations: {example.com/owner: discovery}
ingress:
  enabled: true
  className: traefik
  hosts: [kni.example.com]
  paths: [/recommend, /score, /similar, /explain, /events, /items, /attributes, /users, /release]
  tls:
    - {secretName: kni-tls, hosts: [kni.example.com]}
autoscaling:
  enabled: true
podDisruptionBudget:
  enabled: true
networkPolicy:
  enabled: true
  from:
    - namespaceSelector:
        matchExpressions:
          - {key: kubernetes.io/metadata.name, operator: In, values: [shop, traefik, monitoring]}
redis:
  appendfsync: always
  persistence: {storageClass: fast}
training:
  enabled: true
  files: [/data/clicks.csv]
  args: [--items, /data/items.csv, --dim, "32"]
  data:
    persistentVolumeClaim: {claimName: logs}
  canaryPercent: 10
serviceMonitor:
  enabled: true
  labels: {release: prometheus}
prometheusRule:
  enabled: true
  labels: {release: prometheus}
  disabled: [KniMostlyPopular]
dashboard:
  enabled: true
