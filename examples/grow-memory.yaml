# Moves to a machine with twice the memory each time that it runs out. In the sandbox, it needs 32Gi.
apiVersion: batchwarden.dev/v1alpha1
kind: BatchJob
metadata:
  name: grow-memory
spec:
  task:
    script: sort --buffer-size=90% /dev/null
    cpu: 2
    memory: 8Gi
  machines:
    - types: ["n2-*"]
  retry:
    growMemory: {percent: 100, max: 128Gi}
    backoff: {initial: 1s}
