"""Initializing a new verbalizer and its soft tokens from the pretrained encoder."""

import torch
from torch import nn

from ptr.modeling.heads import VerbalizerHead
from ptr.rules import EMPTY_WORD, Rules
from ptr.tokenization.tokenizer import TextTokenizer
from ptr.utils.errors import RulesError


@torch.no_grad()
def initialize_label_words(
    head: VerbalizerHead, decoder: nn.Linear, rules: Rules, tokenizer: TextTokenizer
) -> None:
    """Give each word its row of the vocabulary projection, or the mean of its tokens' rows."""
    bias = torch.zeros(len(decoder.weight)) if decoder.bias is None else decoder.bias
    spaces = [
        " " if segment.leading_space or index > 0 else ""
        for segment in rules.segments
        if segment.kind == "sub_prompt"
        for index in range(rules.mask_counts[segment.value])
    ]
    for layer, words, space in zip(head.masks, rules.mask_words, spaces, strict=True):
        ids = {
            word: _tokenize_word(tokenizer, space + word) for word in words if word != EMPTY_WORD
        }
        # The empty word has no tokens. The mean of the other words is a neutral start.
        ids[EMPTY_WORD] = [id_ for word_ids in ids.values() for id_ in word_ids]
        layer.load_state_dict(
            {
                name: torch.stack([table[ids[word]].mean(0) for word in words])
                for name, table in (("weight", decoder.weight), ("bias", bias))
            }
        )


@torch.no_grad()
def initialize_soft_tokens(
    soft_tokens: nn.Embedding, embeddings: torch.Tensor, rules: Rules, tokenizer: TextTokenizer
) -> None:
    for index, segment in enumerate(each for each in rules.segments if each.kind == "soft"):
        if segment.value:
            value = embeddings[
                _tokenize_word(tokenizer, segment.leading_space + segment.value)
            ].mean(0)
        else:
            # With a local generator, the model does not depend on when the global seed is set.
            generator = torch.Generator().manual_seed(index)
            value = torch.normal(embeddings.mean(0), embeddings.std(0), generator=generator)
        soft_tokens.weight[index] = value


def _tokenize_word(tokenizer: TextTokenizer, word: str) -> list[int]:
    if ids := tokenizer.tokenize([word])[0].ids:
        return ids
    raise RulesError(f"the tokenizer drops the label word {word.strip()!r}. Choose another.")
