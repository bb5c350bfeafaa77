"""Selecting the texts that are most worth labeling."""
