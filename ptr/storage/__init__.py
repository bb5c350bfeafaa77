"""Model directories, checkpoints and the schemas of their files. Never imports torch."""
