# A Slurm cluster with VASP: perovflow run campaign.yaml --site slurm.yaml
executor:
  type: slurm
  options:
    queue: compute  # the partition
    account: my-project
  pre_rocket: |
    module load vasp
  max_queued: 8  # well under the budget, so that picks can learn from results
  max_walltime: 48 h
  resources:
    - {cores: 32, walltime: 8 h}
    - {min_atoms: 60, nodes: 2, cores: 128, walltime: 24 h}
    - {step: static, walltime: 3 h}
    - {step: prerelax, cores: 4, walltime: 30 min, pack: 20}
vasp:
  command: srun vasp_std
  gamma_command: srun vasp_gam
  potcar_dir: ~/vasp/potpaw_PBE
  incar: {NCORE: 8}
