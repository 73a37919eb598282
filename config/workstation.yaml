# VASP on one machine with no queue or server: two calculations at a time, on eight cores each.
executor:
  type: local
  workers: 2
vasp:
  command: mpirun -np 8 vasp_std
  # With a newer release than the Materials Project's, campaigns compute their own references.
  potcar_dir: ~/vasp/potpaw_PBE.54
  potcar_release: PBE_54
