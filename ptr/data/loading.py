"""Reading examples and documents from a file, a directory or standard input."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ptr.data.formats.brat import read_brat
from ptr.data.formats.containers import (
    RECORD_FILE_SUFFIXES,
    detect_container,
    is_json_start,
    peek_first_line,
    split_records,
)
from ptr.data.formats.context import ReadReport
from ptr.data.formats.default_ids import separate_default_ids
from ptr.data.formats.documents import parse_document
from ptr.data.formats.pdf import extract_pdf_text
from ptr.data.formats.raw_documents import (
    extract_docx_text,
    extract_html_text,
    find_markdown_markup,
)
from ptr.data.formats.records import SourceFile, parse_files
from ptr.data.formats.registry import DEFAULT_READ_OPTIONS, RAW_DOCUMENT_FORMATS, ReadOptions
from ptr.schema.documents import Document, InputRecord
from ptr.utils.errors import ArgumentError, FileError, InputError, add_error_location
from ptr.utils.file_io import STANDARD_INPUT, read_bytes, read_lines, read_text

DATA_SUFFIXES = (*RECORD_FILE_SUFFIXES, ".txt", ".ann", ".pubtator", ".xml")
_RAW_FORMATS_BY_SUFFIX = {
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".xhtml": "html",
    ".pdf": "pdf",
    ".docx": "docx",
}
_XML_PROLOG_SIZE = 4096
_TEXT_EXTRACTORS = {"html": extract_html_text, "pdf": extract_pdf_text, "docx": extract_docx_text}


class InputFile(NamedTuple):
    path: str | Path
    name: str
    """The id of a file that is one document."""
    is_in_directory: bool = False


def read_input_records(
    path: str | Path, raw_text: bool = False, options: ReadOptions = DEFAULT_READ_OPTIONS
) -> Iterator[InputRecord]:
    """Yield the records of `path` lazily. With `raw_text`, a text or PDF file is one document."""
    report, is_empty = ReadReport(), True
    files = (
        open_input_file(file, raw_text, options.input_format, report)
        for file in list_input_files(path, raw_text, options.input_format, report)
    )
    for record in parse_files(files, raw_text, options, report):
        is_empty = False
        yield record
    if is_empty:
        raise FileError("the file has no records. Check the path.", path)


def is_data_file(path: Path) -> bool:
    return path.suffix.lower() in DATA_SUFFIXES and not _is_hidden(path.name)


def is_raw_document(path: Path) -> bool:
    return path.suffix.lower() in _RAW_FORMATS_BY_SUFFIX and not _is_hidden(path.name)


def has_structured_records(path: str | Path) -> bool:
    """Whether `path` is a .txt file of JSON, SemEval or PubTator records, not raw text."""
    if Path(path).suffix.lower() != ".txt":
        return False
    first_line = _read_first_line(path)
    return is_json_start(first_line) or detect_container(first_line) is not None


def is_brat(path: str | Path) -> bool:
    path = Path(path)
    return path.suffix == ".ann" or (path.suffix == ".txt" and path.with_suffix(".ann").is_file())


def list_data_files(directory: Path, suffixes: Sequence[str]) -> list[Path]:
    """Return the files below `directory` that have one of `suffixes` and are not hidden."""
    paths = [path for path in _list_files(directory) if path.suffix.lower() in suffixes]
    if not paths:
        raise FileError(f"found no {', '.join(suffixes)} file in it. Check the path.", directory)
    return paths


def list_input_files(
    path: str | Path, raw_text: bool, input_format: str | None, report: ReadReport
) -> list[InputFile]:
    """Return `path`, or the files to read below it. The others are added to `report`."""
    if path == STANDARD_INPUT:
        return [InputFile(path, "0")]
    if not (directory := Path(path)).is_dir():
        return [InputFile(path, directory.stem)]
    suffixes, paths = _select_suffixes(raw_text, input_format), []
    for each in _list_files(directory):
        if is_brat(each) and each.suffix == (".ann" if input_format == "text" else ".txt"):
            continue
        if reason := _find_skip_reason(each, suffixes):
            report.skipped_files[str(each)] = reason
        else:
            paths.append(each.relative_to(directory))
    if not paths:
        report.log_warnings()
        raise FileError(f"found no {', '.join(suffixes)} file in it. Check the path.", directory)
    # The ids of a file of records have an index, so they never equal those of a document file.
    stems = [
        (
            each.with_suffix(""),
            _detect_document_format(directory / each, raw_text, input_format) is None,
        )
        for each in paths
    ]
    counts = Counter(stems)
    # A name keeps its extension where it would otherwise equal another file's.
    return [
        InputFile(directory / each, (each if counts[stem] > 1 else stem[0]).as_posix(), True)
        for each, stem in zip(paths, stems, strict=True)
    ]


def open_input_file(
    file: InputFile, raw_text: bool, input_format: str | None, report: ReadReport
) -> SourceFile:
    if file.path == STANDARD_INPUT and input_format not in RAW_DOCUMENT_FORMATS:
        return _open_standard_input(raw_text, input_format)
    format_name = _detect_document_format(Path(file.path), raw_text, input_format)
    if format_name is None:
        source = split_records(read_lines(file.path), file.path, input_format)
        if file.is_in_directory:
            return source._replace(id_prefix=f"{file.name}:")
        return source._replace(records=separate_default_ids(source.records))
    location = str(Path(file.path).with_suffix(".ann") if format_name == "brat" else file.path)
    try:
        document = _read_document(file, format_name, location)
    except InputError as error:
        # A file that is one document is one record of its directory, so it can be skipped.
        if not file.is_in_directory or isinstance(error, ArgumentError):
            raise
        return SourceFile([(location, error)], format_name)
    if format_name == "brat" or document.text.strip():
        return SourceFile([(location, document)], format_name)
    reason = "no text; a scan needs OCR" if format_name == "pdf" else "no text"
    if not file.is_in_directory:
        raise FileError(f"the file has no records: it has {reason}. Check the path.", location)
    report.skipped_files[location] = reason
    return SourceFile([], format_name)


def _is_hidden(name: str) -> bool:
    """Office's lock files start with "~$", and macOS adds "__MACOSX" to an archive."""
    return name.startswith((".", "~$", "__MACOSX"))


def _list_files(directory: Path) -> list[Path]:
    return [
        path
        for path in sorted(directory.rglob("*"))
        if path.is_file() and not any(map(_is_hidden, path.relative_to(directory).parts))
    ]


def _read_first_line(path: str | Path) -> str:
    return peek_first_line(read_lines(path))[0]


def _select_suffixes(raw_text: bool, input_format: str | None) -> Sequence[str]:
    if input_format == "brat":
        return (".ann",)
    if input_format == "text":
        return (*RECORD_FILE_SUFFIXES, ".txt", *_RAW_FORMATS_BY_SUFFIX)
    if input_format in RAW_DOCUMENT_FORMATS:
        return [suffix for suffix, name in _RAW_FORMATS_BY_SUFFIX.items() if name == input_format]
    if raw_text and not input_format:
        return (*DATA_SUFFIXES, *_RAW_FORMATS_BY_SUFFIX)
    return DATA_SUFFIXES


def _find_skip_reason(path: Path, suffixes: Sequence[str]) -> str | None:
    if (suffix := path.suffix.lower()) not in suffixes:
        return (
            "not the requested format"
            if is_data_file(path) or is_raw_document(path)
            else "unsupported type"
        )
    if path.name == "rel_info.json":
        return "DocRED's relation names"
    if suffix == ".xml" and b"<collection" not in read_bytes(path, _XML_PROLOG_SIZE):
        return "XML other than BioC"
    return None


def _detect_document_format(path: Path, raw_text: bool, input_format: str | None) -> str | None:
    """Return the format of a file that is one document, or None for a file of records."""
    suffix = path.suffix.lower()
    if input_format == "text":
        return (
            None if suffix in RECORD_FILE_SUFFIXES else _RAW_FORMATS_BY_SUFFIX.get(suffix, "text")
        )
    if input_format:
        return input_format if input_format in ("brat", *RAW_DOCUMENT_FORMATS) else None
    if is_brat(path):
        return "brat"
    if format_name := _RAW_FORMATS_BY_SUFFIX.get(suffix):
        if not raw_text:
            raise FileError(
                f"found a raw {format_name} document, which has no annotations. Pass annotated "
                "data, or use extract.",
                path,
            )
        return format_name
    if raw_text and suffix == ".txt":
        # An undecodable file is an invalid document, which is reported when it is read.
        with suppress(FileError):
            if detect_container(_read_first_line(path)) == "pubtator":
                return None
        return "text"
    return None


def _read_document(file: InputFile, format_name: str, location: str) -> Document:
    if format_name == "brat":
        record = read_brat(Path(location))
    elif format_name in _TEXT_EXTRACTORS:
        with add_error_location(location):
            record = {"text": _TEXT_EXTRACTORS[format_name](read_bytes(file.path))}
    else:
        record = {"text": read_text(file.path)}
    with add_error_location(location):
        document = parse_document(record, file.name, location)
    if format_name == "markdown":
        return replace(document, markup_spans=find_markdown_markup(document.text))
    return document


def _open_standard_input(raw_text: bool, input_format: str | None) -> SourceFile:
    if input_format == "brat":
        raise ArgumentError(
            "`input_format` 'brat' needs a .txt and an .ann file, so it cannot read standard "
            "input. Pass a path."
        )
    first_line, lines = peek_first_line(read_lines(STANDARD_INPUT))
    is_structured = is_json_start(first_line) or detect_container(first_line) == "pubtator"
    if raw_text and not input_format and not is_structured:
        input_format = "text"
    source = split_records(lines, "standard input", input_format)
    return source._replace(records=separate_default_ids(source.records))
