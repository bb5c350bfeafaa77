"""A text's tokens and words, with offsets into the text as it was given."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ptr.data.spans import INVISIBLE_CHARACTERS, Offsets, is_inside_word, trim_span
from ptr.tokenization.tokenizer import TextTokenizer, Tokens, normalize_text

_SPACED_PUNCTUATION = re.compile(r" (?:[,.)]|'s)(?: |$)")
_KOREAN_PARTICLES = "의은는을를에"


@dataclass(frozen=True, slots=True)
class TokenizedText:
    ids: np.ndarray
    offsets: np.ndarray
    """Shape (tokens, 2), without white space."""
    words: np.ndarray
    """Shape (words, 2): each word's first and last token."""

    def find_tokens(self, span: Offsets) -> tuple[int, int]:
        """Return the first and last token that overlap `span`."""
        first = int(self.offsets[:, 1].searchsorted(span[0], "right"))
        last = max(int(self.offsets[:, 0].searchsorted(span[1])) - 1, 0)
        # A tokenizer may drop an entire mention.
        return min(first, last), last


def tokenize_words(
    tokenizer: TextTokenizer, texts: Sequence[str], keeps_corpus_tokens: bool = False
) -> list[TokenizedText]:
    """With `keeps_corpus_tokens`, only spaces end a word in a text that is already tokenized."""
    # With a leading space, a name has the same tokens at the start of a text as within one.
    normalized = [" " + normalize_text(text) for text in texts]
    results = []
    for text, source, tokens in zip(normalized, texts, tokenizer.tokenize(normalized), strict=True):
        tokens = _split_tokens(tokenizer, text, tokens)
        is_tokenized = keeps_corpus_tokens and bool(_SPACED_PUNCTUATION.search(text))
        words = np.array(_group_words(text, tokens.offsets, is_tokenized), int).reshape(-1, 2)
        offsets = _map_offsets(source)[np.array(tokens.offsets, int).reshape(-1, 2)]
        results.append(TokenizedText(np.array(tokens.ids, int), offsets, words))
    return results


def _group_words(
    text: str, token_offsets: Sequence[Offsets], is_tokenized: bool
) -> list[tuple[int, int]]:
    """Return each word's first and last token. Without spaces, each token may be a word."""
    words: list[tuple[int, int]] = []
    previous_end = -1
    for index, offsets in enumerate(token_offsets):
        start, end = trim_span(text, *offsets)
        if start < end:
            continues = start < previous_end or (
                start == previous_end and (is_tokenized or is_inside_word(text, start))
            )
            words.append((words.pop()[0] if continues else index, index))
            previous_end = end
    return words


def _split_tokens(tokenizer: TextTokenizer, text: str, tokens: Tokens) -> Tokens:
    """Split each token within which a name may end, such as "),". Also trim the offsets."""
    ids, offsets = [], []
    for id_, (start, end) in zip(tokens.ids, tokens.offsets, strict=True):
        start += start < end and text[start] == " "
        parts = _find_parts(text[start:end], id_ == tokenizer.unk_id)
        if len(parts) < 2:
            ids.append(id_)
            offsets.append((start, end))
            continue
        for part in parts:
            part_ids = tokenizer.tokenize_part(part, follows_space=text[start - 1] == " ")
            ids += part_ids
            offsets += [(start, start + len(part))] * len(part_ids)
            start += len(part)
    return Tokens(ids, offsets)


def _find_parts(token: str, is_unknown: bool) -> list[str]:
    # Byte-level BPE has "'s" and "..." as units.
    if len(set(token)) < 2 or (token.isascii() and token.removeprefix("'").isalnum()):
        return [token]
    parts = [token[0]]
    for previous, character in pairwise(token):
        # WordPiece reads text without spaces as one word, and a long one as the unknown token.
        is_unspaced = is_unknown and not is_inside_word(previous + character, 1)
        if is_unspaced or _is_possible_boundary(previous, character):
            parts.append("")
        parts[-1] += character
    return parts


def _is_possible_boundary(previous: str, character: str) -> bool:
    """Beside punctuation or a Han character, at either end of hiragana, or before a particle."""
    if unicodedata.category(character)[0] == "M":
        return False
    has_punctuation = any(unicodedata.category(each)[0] in "PS" for each in (previous, character))
    if has_punctuation or character in _KOREAN_PARTICLES:
        return True
    names = [unicodedata.name(each, "") for each in (previous, character)]
    hiragana_count = sum(name.startswith("HIRAGANA") for name in names)
    return hiragana_count == 1 or any(name.startswith("CJK") for name in names)


def _map_offsets(text: str) -> np.ndarray:
    """Return the offset in `text` of each offset in `" " + normalize_text(text)`."""
    if normalize_text(text) == text:
        return np.arange(-1, len(text) + 1).clip(min=0)
    # Only text with line breaks, repeated spaces or decomposed accents needs this import.
    import regex

    offsets, end = [0], 0
    blank = rf"[\s\x1c-\x1f{INVISIBLE_CHARACTERS}]+"
    for match in regex.compile(rf"(?P<blank>{blank})|\X").finditer(text):
        if match["blank"] and (match.start() == 0 or match.end() == len(text)):
            continue
        end = match.end()
        length = len(normalize_text(f"|{match[0]}|")) - 2
        offsets += [min(match.start() + index, match.end() - 1) for index in range(length)]
    return np.array([*offsets, end])
