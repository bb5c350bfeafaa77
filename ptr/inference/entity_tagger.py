"""Recognizing entities with a pretrained token-classification model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Self

from ptr.backends.base import Backend
from ptr.backends.onnx.sequence_model import SequenceModel
from ptr.backends.onnx.user_cache import UserCache
from ptr.backends.runtime import RuntimeConfig
from ptr.data.sentence_ends import is_abbreviation
from ptr.data.spans import decode_tags
from ptr.schema.documents import Mention
from ptr.tokenization.tokenizer import EncodedSequence, TextTokenizer
from ptr.tokenization.words import TokenizedText, tokenize_words

CACHE_PURPOSE = "entities"
_WORD_CONTINUATION = re.compile(r"(?:-|(?<=-)|\.(?=\w\.))(\w)\w*")


@dataclass(frozen=True)
class EntityTagger:
    backend: Backend[EncodedSequence]
    tokenizer: TextTokenizer
    tags: Sequence[str]
    max_length: int

    @classmethod
    def load(cls, name: str | Path, runtime: RuntimeConfig) -> EntityTagger:
        cache = UserCache(name, runtime)
        if cached := SequenceModel.load_cached(cache, CACHE_PURPOSE, runtime):
            return cls.from_int8_model(cached, runtime)
        from ptr.inference.tagger_model import build_tagger

        return build_tagger(name, runtime, cache)

    @classmethod
    def from_int8_model(cls, model: SequenceModel, runtime: RuntimeConfig) -> Self:
        return cls(model.create_backend(runtime), model.tokenizer, **model.settings)

    @property
    def types(self) -> set[str]:
        return {type_ for tag in self.tags for *_, type_ in decode_tags([tag])}

    def warm_up(self) -> None:
        self.backend.warm_up()

    def find_mentions(self, sentences: Sequence[str]) -> list[list[Mention]]:
        prefix, suffix = self.tokenizer.prefix_ids, self.tokenizer.suffix_ids
        length = self.max_length - len(prefix + suffix)
        all_tokens, windows = tokenize_words(self.tokenizer, sentences), []
        # A sentence that is too long is read in several windows.
        for index, tokens in enumerate(all_tokens):
            for part in batched(tokens.ids.tolist(), length, strict=False):
                ids = [*prefix, *part, *suffix]
                windows.append((index, EncodedSequence(ids, [0] * len(ids), [*range(len(ids))])))
        with self.backend.runtime.start_call("sentence") as diagnostics:
            (logits,) = self.backend.run([each for _, each in windows], ["logits"], diagnostics)
        tags: list[list[str]] = [[] for _ in sentences]
        for (index, window), rows in zip(windows, logits, strict=True):
            tag_ids = rows[len(prefix) : len(window) - len(suffix)].argmax(1).tolist()
            tags[index] += map(self.tags.__getitem__, tag_ids)
        return list(map(_decode_mentions, sentences, all_tokens, tags, strict=True))


def _decode_mentions(text: str, tokens: TokenizedText, token_tags: list[str]) -> list[Mention]:
    """A word takes the tag of its first token, which is the one that taggers are trained on."""
    groups, offsets = tokens.words.tolist(), tokens.offsets.tolist()
    words = [(offsets[first][0], offsets[last][1]) for first, last in groups]
    tags = [token_tags[first] for first, _ in groups]
    mentions = [Mention(words[a][0], words[b - 1][1], type_) for a, b, type_ in decode_tags(tags)]
    max_ends = [mention.start for mention in mentions[1:]] + [len(text)]
    return [_extend_mention(text, *each) for each in zip(mentions, max_ends, strict=False)]


def _extend_mention(text: str, mention: Mention, max_end: int) -> Mention:
    """Taggers stop at punctuation, even within "Lloyd-Webber" or "Inc."."""
    end = mention.end
    while (match := _WORD_CONTINUATION.match(text, end, max_end)) and match[1].isupper():
        end = match.end()
    last_word = text[mention.start : end].split()[-1]
    has_period = text[end:max_end].startswith(".") and is_abbreviation(last_word)
    return Mention(mention.start, end + has_period, mention.type)
