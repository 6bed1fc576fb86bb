# For `numaward preflight --pods`. On a cluster, use the output of `kubectl get pods -A -o json`.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Pod
    metadata: {name: database}
    spec:
      containers:
        - {name: app, image: database, resources: {limits: {cpu: 8, memory: 4Gi}}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: cache}
    spec:
      containers:
        - {name: app, image: cache, resources: {limits: {cpu: 2, memory: 1Gi}}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: api}
    spec:
      containers:
        - {name: app, image: api, resources: {limits: {cpu: 2, memory: 1Gi}}}
        - name: proxy
          image: proxy
          resources: {requests: {cpu: 100m}, limits: {cpu: 500m, memory: 128Mi}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: logs}
    spec:
      containers:
        - {name: app, image: logs, resources: {requests: {cpu: 200m}}}
