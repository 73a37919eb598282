"""Executors: submit, poll and cancel flows."""
