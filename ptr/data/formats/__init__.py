"""The readers of every input format."""
