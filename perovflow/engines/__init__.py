"""Engines: what turns a structure into an energy."""
