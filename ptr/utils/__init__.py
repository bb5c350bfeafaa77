"""Errors, limits, files and the process environment. Never imports torch."""
