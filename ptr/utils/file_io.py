"""Reading and writing files."""

import io
import json
import shutil
import sys
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO, TextIO
from uuid import uuid4

from ptr.utils.errors import FileError

STANDARD_INPUT = "-"
_STAGING_PREFIX = ".staging-"


@contextmanager
def _open_binary_input(path: str | Path) -> Iterator[BinaryIO]:
    try:
        with (
            nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else Path(path).open("rb")
        ) as stream:
            yield stream
    except OSError as error:
        raise FileError(f"{error.strerror}. Pass the path of a readable file.", path) from None


def read_bytes(path: str | Path, size: int = -1) -> bytes:
    with _open_binary_input(path) as stream:
        return stream.read(size)


def read_lines(path: str | Path) -> Iterator[str]:
    """Yield lines with their original line endings, because offsets count them."""
    line_number = 0
    try:
        with _open_binary_input(path) as stream:
            for line_number, line in enumerate(stream, 1):
                yield line.decode("utf-8-sig" if line_number == 1 else "utf-8")
    except UnicodeDecodeError as error:
        raise FileError(
            f"expected UTF-8 text, found the byte {error.object[error.start]:#x}. Save the file "
            "as UTF-8.",
            f"{path}, line {line_number}",
        ) from None


def read_text(path: str | Path) -> str:
    return "".join(read_lines(path))


def iter_numbered_lines(content: str) -> Iterator[tuple[int, str]]:
    """Yield each non-blank line, stripped, with its one-based line number."""
    # Not splitlines: it also splits at U+2028, which may occur inside a record.
    for line_number, line in enumerate(io.StringIO(content, newline=None), 1):
        if line.strip():
            yield line_number, line.strip()


@contextmanager
def convert_parser_errors(location: str | Path, first_line_number: int = 1) -> Iterator[None]:
    """Raise the errors of a JSON or TOML parser as `FileError`."""
    try:
        yield
    except json.JSONDecodeError as error:
        line_number = first_line_number + error.lineno - 1
        raise FileError(
            f"not valid JSON ({error.msg.removesuffix(' at')} at line {line_number}, column "
            f"{error.colno}). Fix the syntax there.",
            location,
        ) from None
    except tomllib.TOMLDecodeError as error:
        raise FileError(
            f"not valid TOML: {error}. Define each key once, and put text, and labels with "
            'punctuation, in straight quotes: "org:founded_by".',
            location,
        ) from None
    except RecursionError, ValueError:
        raise FileError(
            "found hundreds of nested brackets, or a number with thousands of digits. "
            "Check that the path is correct.",
            location,
        ) from None


def parse_json(text: str, path: str | Path) -> Any:
    with convert_parser_errors(path):
        return json.loads(text)


def read_json(path: str | Path) -> Any:
    return parse_json(read_text(path), path)


def read_toml(path: str | Path) -> dict[str, Any]:
    text = read_text(path)
    with convert_parser_errors(path):
        return tomllib.loads(text)


@contextmanager
def open_atomic_file(path: str | Path | None) -> Iterator[TextIO]:
    """Open `path`, or standard output if it is None. The file is replaced only on success."""
    if path is None:
        yield sys.stdout
        return
    if Path(path).exists() and not Path(path).is_file():
        # A device or a pipe must be written to, not replaced.
        with Path(path).open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    target_path = Path(path).resolve()
    target_path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = target_path.with_name(f".{uuid4().hex}.partial")
    try:
        partial_path.touch()
        if target_path.exists():
            shutil.copymode(target_path, partial_path)
        with partial_path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        partial_path.replace(target_path)
    finally:
        partial_path.unlink(missing_ok=True)


@contextmanager
def create_staging_directory(
    directory: Path, obsolete_paths: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield a directory whose files move into `directory` together, once all are complete.

    Those of `obsolete_paths` that no new file replaces are then removed.
    """
    staging_directory = directory / f"{_STAGING_PREFIX}{uuid4().hex}"

    def commit() -> None:
        new_paths = [
            path.replace(directory / path.name) for path in sorted(staging_directory.iterdir())
        ]
        for path in set(obsolete_paths).difference(new_paths):
            path.unlink(missing_ok=True)

    try:
        staging_directory.mkdir(parents=True)
        yield staging_directory
        # Renaming needs no space, and a signal cannot interrupt it in another thread.
        with ThreadPoolExecutor(1) as executor:
            executor.submit(commit).result()
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def find_temporary_paths(directory: Path) -> list[Path]:
    """Find the staging directories and partial files that a killed process left."""
    identifier = "[0-9a-f]" * len(uuid4().hex)
    return [
        *directory.glob(_STAGING_PREFIX + identifier),
        *directory.glob(f".{identifier}.partial"),
    ]


def write_text(path: str | Path | None, text: str) -> None:
    with open_atomic_file(path) as stream:
        stream.write(text)


def write_json(path: str | Path, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2) + "\n")


def write_json_lines(path: str | Path | None, rows: Iterable[Mapping[str, Any]]) -> None:
    with open_atomic_file(path) as stream:
        stream.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
