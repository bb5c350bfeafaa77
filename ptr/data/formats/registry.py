"""The input formats: how each is detected and parsed, and the options of every reader."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from ptr.data.formats import (
    bioc,
    doccano,
    documents,
    examples,
    label_studio,
    prodigy,
    triple_lists,
)
from ptr.data.formats import tokenized_corpora as corpora
from ptr.data.formats.context import ConverterFactory, ParseContext
from ptr.data.formats.fields import Record, has_list_field
from ptr.data.offset_units import OFFSET_UNITS
from ptr.schema.documents import Document, InputRecord
from ptr.utils.errors import ArgumentError, suggest_closest_name, truncate_repr

type RecordParser = Callable[[Record, str, str], InputRecord | None]
"""Takes a record, its default id and its location. Returns None for an excluded record."""
type ParserFactory = Callable[[Iterable[Record], ParseContext], RecordParser]
"""Takes the records of a file, of which it reads as many as it needs."""


class InputFormat(NamedTuple):
    detect: Callable[[Record], bool]
    """Whether a record can be in this format. Several formats may accept one record."""
    create_parser: ParserFactory

    def parse(self, record: Record, default_id: str, location: str) -> InputRecord | None:
        """Parse a record regardless of the others in its file."""
        return self.create_parser([record], ParseContext())(record, default_id, location)


def _use_parser(parse: RecordParser) -> ParserFactory:
    return lambda records, context: parse


def _use_converter(convert: Callable[[Record], Record | None]) -> ParserFactory:
    return _use_converter_factory(lambda records, context: lambda record, _: convert(record))


def _use_converter_factory(create_converter: ConverterFactory) -> ParserFactory:
    def create_parser(records: Iterable[Record], context: ParseContext) -> RecordParser:
        convert = create_converter(records, context)

        def parse(record: Record, default_id: str, location: str) -> Document | None:
            converted = convert(record, location)
            return documents.parse_document(converted, default_id, location) if converted else None

        return parse

    return create_parser


def _create_tacred_parser(records: Iterable[Record], context: ParseContext) -> RecordParser:
    if context.is_format_explicit or not examples.has_exclusive_ends(records):
        return examples.parse_tacred

    def parse(record: Record, default_id: str, location: str) -> InputRecord:
        context.report.add_notice(
            "Read the ends of %d TACRED records as exclusive, as in the Hub's copy. If they are "
            "inclusive, set `input_format` to tacred.",
            location,
        )
        return examples.parse_tacred(record, default_id, location, is_end_exclusive=True)

    return parse


def _is_document(record: Record) -> bool:
    is_tokenized = any(
        _RECORD_FORMATS[name].detect(record) for name in ("crossre", "spert", "conll04", "dygie")
    )
    if is_tokenized and not {"text", "entities"} <= record.keys():
        return False
    return (
        (has_list_field(record, "entities") or has_list_field(record, "relations"))
        and "start_offset" not in documents.get_first_entity(record)
        and not prodigy.is_prodigy(record)
        and not triple_lists.has_named_annotations(record)
    )


# In order of precedence.
_RECORD_FORMATS = {
    "tacred": InputFormat(examples.is_tacred, _create_tacred_parser),
    "fewrel": InputFormat(examples.is_fewrel, _use_parser(examples.parse_fewrel)),
    "opennre": InputFormat(examples.is_opennre, _use_parser(examples.parse_opennre)),
    "bioc": InputFormat(bioc.is_bioc, _use_converter_factory(bioc.create_converter)),
    "examples": InputFormat(examples.is_example, _use_parser(examples.parse_example)),
    "label-studio": InputFormat(
        label_studio.is_label_studio, _use_converter_factory(label_studio.create_converter)
    ),
    "documents": InputFormat(_is_document, _use_parser(documents.parse_document)),
    "doccano": InputFormat(doccano.is_doccano, _use_converter_factory(doccano.create_converter)),
    "crossre": InputFormat(corpora.is_crossre, _use_converter(corpora.convert_crossre)),
    "spert": InputFormat(corpora.is_spert, _use_converter(corpora.convert_spert)),
    "conll04": InputFormat(corpora.is_conll04, _use_converter(corpora.convert_conll04)),
    "dygie": InputFormat(corpora.is_dygie, _use_converter(corpora.convert_dygie)),
    "docred": InputFormat(corpora.is_docred, _use_converter(corpora.convert_docred)),
    "triples": InputFormat(
        triple_lists.is_triple_list, _use_converter(triple_lists.convert_triple_list)
    ),
    "prodigy": InputFormat(prodigy.is_prodigy, _use_converter(prodigy.convert_prodigy)),
}
RAW_DOCUMENT_FORMATS = ("markdown", "html", "pdf", "docx")
_TEXT_FORMAT = InputFormat(lambda record: True, _use_converter(documents.drop_annotations))
# These are detected from the file, whose reader yields records in a native format.
FORMATS = _RECORD_FORMATS | {
    "semeval": _RECORD_FORMATS["examples"],
    "brat": _RECORD_FORMATS["documents"],
    "pubtator": _RECORD_FORMATS["documents"],
    **dict.fromkeys(("text", *RAW_DOCUMENT_FORMATS), _TEXT_FORMAT),
}
INPUT_FORMATS = tuple(sorted(FORMATS))
NATIVE_FORMATS = frozenset({"examples", "documents"})
"""ptr's own formats, which one file may mix."""


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file or a data set.

    Attributes:
        input_format: One of `INPUT_FORMATS`, or None to detect the format.
        skip_invalid: Skip and count invalid records instead of raising an error.
        offset_unit: What Doccano's offsets count: one of `OFFSET_UNITS`, or None to detect it.
        is_streaming: Raise at the first invalid record, instead of reading on to count them all.
    """

    input_format: str | None = None
    skip_invalid: bool = False
    offset_unit: str | None = None
    is_streaming: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.skip_invalid, bool):
            raise ArgumentError(
                f"`skip_invalid` must be True or False, found {truncate_repr(self.skip_invalid)}."
            )
        for parameter, names in (("input_format", INPUT_FORMATS), ("offset_unit", OFFSET_UNITS)):
            if (value := getattr(self, parameter)) is None:
                continue
            key = _remove_punctuation(str(value).lower())
            name = next((each for each in names if _remove_punctuation(each) == key), None)
            if name is None:
                raise ArgumentError(
                    f"unknown `{parameter}` {truncate_repr(value)}. "
                    f"{suggest_closest_name(str(value), names)}"
                )
            object.__setattr__(self, parameter, name)


def _remove_punctuation(name: str) -> str:
    return name.replace("-", "").replace("_", "")


DEFAULT_READ_OPTIONS = ReadOptions()


def find_candidate_formats(record: Record) -> list[str]:
    """Return the formats that fit `record`, best first. One that has entities fits only one."""
    matches = (
        name for name, input_format in _RECORD_FORMATS.items() if input_format.detect(record)
    )
    names = list(islice(matches, 1))
    if not names or names[0] not in NATIVE_FORMATS or examples.is_pair(record):
        return names
    names += matches
    if len(names) == 1:
        return names
    has_offsets = (
        not documents.get_first_entity(record).keys().isdisjoint(("start", "start_offset"))
    )
    has_relations = has_list_field(record, "relations") and any(
        has_list_field(record, key) for key in ("entities", "spans", "ner", "tags")
    )
    has_triples = triple_lists.has_named_triples(record)
    if names[0] == "examples" and (has_offsets or has_relations or has_triples):
        # On an annotated document, "label" is metadata.
        names = [*names[1:], "examples"]
    return names[:1] if has_offsets or (has_relations and record["relations"]) else names


def detect_format(records: Iterable[Record]) -> str | None:
    """Return the most frequent format among the unambiguous `records`, if there are any."""
    counts = Counter(names[0] for names in map(find_candidate_formats, records) if len(names) == 1)
    return max(counts, key=counts.__getitem__, default=None)
