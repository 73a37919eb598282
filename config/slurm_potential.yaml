# Many potential or GPAW calculations in few jobs: 200 to an allocation, 32 at a time.
store: ../stores/mongodb.yaml
executor:
  type: fireworks
  queue: slurm
  max_queued: 2
  resources:
    - {cores: 32, walltime: 30 min, pack: 200}
