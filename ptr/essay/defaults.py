"""The defaults that the command and the library share. They must not import torch."""

ENCODER = "FacebookAI/roberta-base"
ALPHA, BETA, GAMMA = 1.0, 0.001, 0.005
"""The squared error of normalized scores is tiny. Larger auxiliary weights made scores worse."""
COLUMN_NAMES = {"text": ("text", "essay", "full_text"), "prompt": ("prompt",), "id": ("id",)}
