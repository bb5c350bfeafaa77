"""Training on the Hugging Face Trainer."""

DEFAULT_ENCODER = "FacebookAI/roberta-base"
CONTEXTS = ("sentence", "document")
