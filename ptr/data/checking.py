"""Reading a whole data set, to count its records and list every invalid one."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ptr.data.formats.context import ReadReport
from ptr.data.formats.records import parse_source_file
from ptr.data.formats.registry import ReadOptions
from ptr.data.formats.tables import detect_delimiter
from ptr.data.loading import (
    InputFile,
    has_structured_records,
    is_raw_document,
    list_input_files,
    open_input_file,
)
from ptr.data.validation import check_size_limits
from ptr.schema.documents import Example, InputRecord, to_document
from ptr.utils.errors import FileError, InputError
from ptr.utils.file_io import read_lines


@dataclass
class DataSummary:
    """The counts of entities and relations are those of the valid records."""

    report: ReadReport = field(default_factory=ReadReport)
    errors: list[InputError] = field(default_factory=list)
    valid_record_count: int = 0
    entity_counts: Counter[str | None] = field(default_factory=Counter)
    """The number of mentions of each type."""
    relation_counts: Counter[str] = field(default_factory=Counter)

    def add_record(self, record: InputRecord) -> None:
        document = to_document(record)
        self.valid_record_count += 1
        self.entity_counts.update(mention.type for mention in document.mentions or ())
        if isinstance(record, Example):
            self.relation_counts.update(filter(None, [record.relation]))
        else:
            self.relation_counts.update(relation.label for relation in record.relations or ())


def check_data(path: str | Path, options: ReadOptions) -> DataSummary:
    """Read `path` as the other commands do, but continue after every error."""
    summary, seen_ids = DataSummary(), set()
    report = summary.report
    for file in list_input_files(path, True, options.input_format, report):
        try:
            raw_text = _is_raw_file(file)
            source = open_input_file(file, raw_text, options.input_format, report)
            for result in parse_source_file(source, raw_text, options, report):
                if isinstance(result, InputError):
                    summary.errors.append(result)
                    continue
                try:
                    check_size_limits(result)
                except InputError as error:
                    summary.errors.append(error)
                    continue
                summary.add_record(result)
                if result.id in seen_ids:
                    notice = "%d records repeat an id. Test and gold data need unique ids."
                    report.add_notice(notice, result.source)
                seen_ids.add(result.id)
        except InputError as error:
            summary.errors.append(error)
    if not (summary.valid_record_count or summary.errors):
        summary.errors.append(FileError("the file has no records. Check the path.", path))
    return summary


def _is_raw_file(file: InputFile) -> bool:
    """A .txt file may be a text for `extract`, or records for the other commands."""
    path = Path(file.path)
    if path.suffix.lower() != ".txt":
        return is_raw_document(path)
    # Prose can contain a header's words, but does not start with only those.
    first_line = next(read_lines(path), "")
    return not (has_structured_records(path) or detect_delimiter(first_line))
