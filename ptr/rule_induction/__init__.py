"""Drafting a rule file from labeled data. Only `label_word_search` imports torch."""
