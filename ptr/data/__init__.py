"""Examples: what they are, and how they are read, checked and drawn. Never imports torch."""
