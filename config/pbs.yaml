# An OpenPBS or PBS Professional cluster with VASP: perovflow run campaign.yaml --site pbs.yaml
executor:
  type: pbs
  # template: torque.template  # for Torque
  options:
    queue: workq
    account: my-project
  pre_rocket: |
    module load vasp
  max_queued: 8
  resources:
    - {cores: 32, walltime: 8 h}
    - {min_atoms: 60, nodes: 2, cores: 64, walltime: 24 h}
vasp:
  command: mpirun vasp_std
  potcar_dir: ~/vasp/potpaw_PBE
