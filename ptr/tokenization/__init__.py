"""Text to token ids. Never imports torch."""
