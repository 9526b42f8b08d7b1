apiVersion: batchwarden.dev/v1alpha1
kind: BatchJob
metadata:
  name: align
spec:
  # Change this to run the job again, or to change its task.
  runId: "2026-12-a"
  task:
    image: bwa
    # No braces round the variable, or Flux's substitution would empty it.
    script: align "shard-$TASK_INDEX"
