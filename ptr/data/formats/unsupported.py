"""Naming the file formats that ptr does not read."""

import re
from pathlib import Path

from ptr.utils.errors import FileError

_AS_DATASET = "Pass its directory as `dataset_name`, or convert it to JSON Lines."
_NAMES_AND_FIXES_BY_SUFFIXES = {
    (".xls", ".xlsb", ".ods", ".numbers"): ("spreadsheet", "Save it as .xlsx or CSV."),
    (".doc", ".odt", ".rtf", ".pages"): ("word processor file", "Save it as .docx."),
    (".pptx", ".ppt", ".epub"): ("document", "Export it as PDF."),
    (".zip", ".gz", ".bz2", ".xz", ".tar", ".tgz", ".7z"): ("archive", "Extract it first."),
    (".parquet",): ("Parquet file", _AS_DATASET),
    (".arrow",): ("Arrow file", _AS_DATASET),
    (".spacy",): ("spaCy DocBin", "Convert it to JSON Lines."),
}
_NAMES_BY_CONTENT = {
    re.compile(r"#FORMAT=WebAnno"): "WebAnno TSV",
    re.compile(r"# (?:sent_id|newdoc|text =|global\.columns)|1(?:\t[^\t]+){9}$"): "CoNLL-U",
    re.compile(
        r"-DOCSTART-|\S+(?:[ \t]\S+){0,3}[ \t](?:O|[BI]-\w+)$"
    ): "CoNLL's token-per-line format",
}


def check_suffix(path: str | Path) -> None:
    suffix = Path(path).suffix.lower()
    for suffixes, (name, fix) in _NAMES_AND_FIXES_BY_SUFFIXES.items():
        if suffix in suffixes:
            raise FileError(f"found a {suffix} {name}, which ptr does not read. {fix}", path)


def check_first_line(line: str, location: str) -> None:
    for pattern, name in _NAMES_BY_CONTENT.items():
        if pattern.match(line):
            raise FileError(
                f"found {name}, which ptr does not read. Convert it to brat or JSON Lines.",
                location,
            )
