"""Plain text to tokens, with `tokenizers` alone, which imports far faster than transformers."""

import re
import unicodedata
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar

from tokenizers import Encoding, Tokenizer

from ptr.data.spans import INVISIBLE_CHARACTERS

_INVISIBLE = re.compile(f"[{INVISIBLE_CHARACTERS}]")


@dataclass(frozen=True, slots=True)
class Tokens:
    ids: list[int]
    offsets: list[tuple[int, int]]


@dataclass(frozen=True, slots=True)
class SpecialTokenLayout:
    """The special tokens around two segments, and each segment's token type."""

    prefix_ids: list[int]
    separator_ids: list[int]
    suffix_ids: list[int]
    type_ids: tuple[int, int]


@dataclass(frozen=True, slots=True)
class EncodedSequence:
    """An encoder input with its special tokens. `position_ids` count from 0."""

    input_ids: list[int]
    type_ids: list[int]
    position_ids: list[int]
    shared_ids: ClassVar[tuple[int, ...]] = ()

    def __len__(self) -> int:
        return len(self.input_ids)


class TextTokenizer:
    """Adds no special tokens to a text, and reads those that it contains as plain text."""

    def __init__(self, backend: Tokenizer, mask_token: str | None, unk_token: str | None) -> None:
        """Takes ownership of `backend`, and changes its settings."""
        backend.no_padding()
        backend.no_truncation()
        backend.encode_special_tokens = True
        self.backend: Any = backend
        self.mask_token, self.unk_token = mask_token, unk_token
        # Only an entity tagger may lack a mask token.
        self.mask_id: int = (backend.token_to_id(mask_token) if mask_token else None) or 0
        self.unk_id: Any = self.backend.token_to_id(unk_token) if unk_token else None
        encoding = backend.encode("a")
        start, length = encoding.sequence_ids.index(0), encoding.sequence_ids.count(0)
        self.prefix_ids, self.suffix_ids = encoding.ids[:start], encoding.ids[start + length :]
        added = backend.get_added_tokens_decoder().items()
        self._special_ids = {id_ for id_, t in added if t.special and t.content != unk_token}

    def __reduce__(self) -> tuple[Any, ...]:
        # `encode_special_tokens` is not pickled with the backend.
        return TextTokenizer, (self.backend, self.mask_token, self.unk_token)

    @classmethod
    def from_transformers(cls, tokenizer: Any) -> TextTokenizer:
        """Copy the backend, on which transformers leaves the settings of each of its calls."""
        return cls(copy(tokenizer.backend_tokenizer), tokenizer.mask_token, tokenizer.unk_token)

    def get_pair_layout(self) -> SpecialTokenLayout:
        encoding = self.backend.encode("a", "a")
        ids, sequence_ids = encoding.ids, encoding.sequence_ids
        first, second, length = sequence_ids.index(0), sequence_ids.index(1), sequence_ids.count(0)
        return SpecialTokenLayout(
            ids[:first],
            ids[first + length : second],
            ids[second + length :],
            (encoding.type_ids[first], encoding.type_ids[second]),
        )

    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        encodings = self.backend.encode_batch(list(texts), add_special_tokens=False)
        return list(map(self._to_tokens, encodings))

    def tokenize_rows(self, rows: Sequence[Sequence[str]]) -> list[list[Tokens]]:
        """Tokenize a table of strings, and each distinct string only once."""
        distinct = list({string for row in rows for string in row})
        tokens = dict(zip(distinct, self.tokenize(distinct), strict=True))
        return [[tokens[string] for string in row] for row in rows]

    def tokenize_part(self, part: str, follows_space: bool) -> list[int]:
        """Tokenize a part of a token. SentencePiece would put a space before any text."""
        id_ = None if follows_space else self.backend.token_to_id(part)
        # In a byte-level vocabulary, a non-ASCII character stands for a byte.
        if id_ is not None and self.backend.decode([id_]) == part:
            return [id_]
        return self.tokenize([" " * follows_space + part])[0].ids

    def _to_tokens(self, encoding: Encoding) -> Tokens:
        ids, offsets = encoding.ids, encoding.offsets
        if self._special_ids.isdisjoint(ids):
            return Tokens(ids, offsets)
        # XLM-R also has "<mask>" and "</s>" among its ordinary pieces.
        parts = [self._split_token(id_) if id_ in self._special_ids else [id_] for id_ in ids]
        return Tokens(
            [id_ for part in parts for id_ in part],
            [span for span, part in zip(offsets, parts, strict=True) for _ in part],
        )

    def _split_token(self, token_id: int) -> list[int]:
        """Return the id of each of the token's characters."""
        ids = map(self.backend.token_to_id, self.backend.id_to_token(token_id))
        return [self.unk_id if id_ is None else id_ for id_ in ids]


def normalize_text(text: str) -> str:
    """Collapse white space, drop invisible characters and compose accents.

    Byte-level tokenizers see every difference.
    """
    visible = text if text.isascii() else _INVISIBLE.sub("", text)
    return unicodedata.normalize("NFC", " ".join(visible.split()))
