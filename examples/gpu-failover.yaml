# An L4 in either region, else a T4. In the sandbox, us-central1 has no L4 free.
apiVersion: batchwarden.dev/v1alpha1
kind: BatchJob
metadata:
  name: gpu-failover
spec:
  task:
    image: nvidia/cuda:12.6.3-base-ubuntu24.04
    command: [nvidia-smi]
    cpu: 4
    memory: 12Gi
  machines:
    - types: [g2-standard-4]
      gpu: {type: nvidia-l4, count: 1}
    - types: ["n1-*"]
      gpu: {type: nvidia-tesla-t4, count: 1}
  timeouts:
    candidate: 3s  # short for the demo; the default is up to 30m
