# Four VMs, all or none. Every node runs the script; node 0, whose host name is TASK_LEADER, starts the ranks.
apiVersion: batchwarden.dev/v1alpha1
kind: BatchJob
metadata:
  name: mpi
spec:
  gang: {nodes: 4, assembleWithin: 10m, compact: true}
  machines:
    - types: ["c2d-standard-*"]
  task:
    cpu: 8
    memory: 16Gi
    script: |
      #!/bin/bash
      set -euo pipefail
      apt-get update
      apt-get install --yes openmpi-bin
      touch /tmp/ready
      echo "node $TASK_INDEX is ready for $TASK_LEADER"
      if [ "$TASK_INDEX" = 0 ]; then
        for host in $(cat "$BATCH_HOSTS_FILE"); do
          until ssh -n "$host" test -e /tmp/ready; do sleep 2; done
        done
        mpirun --allow-run-as-root --hostfile "$BATCH_HOSTS_FILE" --map-by node -np "$TASK_COUNT" hostname
      fi
