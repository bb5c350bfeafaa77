"""From candidate pairs and raw text to predictions and triples."""
