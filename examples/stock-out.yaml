# Moves to the class's next region when the first has no such machine, as in the sandbox.
apiVersion: batchwarden.dev/v1alpha1
kind: BatchJob
metadata:
  name: stock-out
spec:
  task:
    script: echo hello
  machines:
    - types: [c3-standard-8]
  timeouts:
    candidate: 3s  # short for the demo; the default is up to 30m
