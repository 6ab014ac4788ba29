# Serving and training on GPUs, with none to spare, behind a gateway that checks keys.
image:
  repository: registry.example.com/kni
imagePullSecrets:
  - name: registry
gpu:
  enabled: true
rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
tolerations:
  - {key: dedicated, operator: Equal, value: kni, effect: NoSchedule}
auth:
  trustGateway: true
networkPolicy:
  enabled: true
  from:
    - podSelector:
        matchLabels: {app: gateway}
training:
  enabled: true
  gpu: true
  files: [gs://shop/clicks/]
