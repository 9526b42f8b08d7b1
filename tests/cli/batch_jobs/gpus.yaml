taskGroups:
  - taskSpec:
      runnables:
        - container: {imageUri: "nvidia/cuda:12.6.3-base-ubuntu24.04", commands: [nvidia-smi]}
      computeResource: {cpuMilli: "8000", memoryMib: "30000"}
allocationPolicy:
  instances:
    - installGpuDrivers: true
      policy:
        machineType: n1-standard-8
        minCpuPlatform: Intel Skylake
        reservation: mine
        accelerators: [{type: nvidia-tesla-t4, count: 2}]
