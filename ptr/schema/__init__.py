"""The types that every layer shares. Never imports torch."""
