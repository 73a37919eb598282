"""Runs that were made elsewhere: their hosts and defects, and their judging."""
