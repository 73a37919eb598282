"""The FireWorks executor, for Slurm and PBS."""
