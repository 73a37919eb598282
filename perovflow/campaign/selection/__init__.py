"""Which candidates come next: the picker, its history, and the surrogate's advice."""
