"""The executors that use a queue: Slurm or PBS, by themselves or through FireWorks."""
