"""Merging triples into a graph of facts. Never imports torch."""
