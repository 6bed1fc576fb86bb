# With --autopilot the CPU request grows to match the memory. With --no-bursting too, it becomes a limit.
apiVersion: v1
kind: Pod
metadata: {name: cache}
spec:
  containers:
    - name: cache
      image: example.com/cache
      resources:
        requests: {cpu: 250m, memory: 8Gi}
