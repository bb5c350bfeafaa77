"""The rule language. Never imports torch."""

from ptr.rules.rules import EMPTY_WORD, Rule, Rules

__all__ = ["EMPTY_WORD", "Rule", "Rules"]
