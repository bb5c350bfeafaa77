"""Aligning predictions with gold labels, and scoring them. Never imports torch."""
