# A group's MongoDB, with FireWorks and Slurm: perovflow run campaign.yaml --site fireworks.yaml
store: ../stores/mongodb.yaml
executor:
  type: fireworks
  queue: slurm  # or pbs
  options:
    queue: compute  # the partition
    account: my-project
  pre_rocket: |
    module load vasp
  max_queued: 8
  resources:
    - {cores: 32, walltime: 8 h}
    - {min_atoms: 60, nodes: 2, cores: 128, walltime: 24 h}
vasp:
  command: srun vasp_std
  potcar_dir: ~/vasp/potpaw_PBE
