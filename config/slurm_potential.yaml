# Many potential or GPAW calculations in few jobs: 200 to an allocation, 32 at a time.
executor:
  type: slurm
  max_queued: 2
  resources:
    - {cores: 32, walltime: 30 min, pack: 200}
