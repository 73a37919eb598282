"""The steps of a calculation, by themselves and as a jobflow flow."""
