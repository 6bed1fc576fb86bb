# A LimitRange gives the proxy a CPU limit that nobody asked for, and the app is one field away from being pinned.
apiVersion: v1
kind: LimitRange
metadata: {name: team-defaults}
spec:
  limits:
    - type: Container
      default: {cpu: 200m, memory: 128Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 3
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers:
        - name: app
          image: example.com/api
          resources:
            requests: {cpu: 2, memory: 2Gi}
            limits: {cpu: 2, memory: 4Gi}
        - name: proxy
          image: example.com/proxy
