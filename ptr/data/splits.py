"""Finding the train, validation and test splits of a directory or a Hub data set."""

import re
from collections.abc import Collection
from pathlib import Path

import datasets

from ptr.data.formats.records import parse_records, to_rows
from ptr.data.formats.registry import DEFAULT_READ_OPTIONS, ReadOptions
from ptr.data.loading import DATA_SUFFIXES, is_data_file, read_input_records
from ptr.schema.documents import InputRecord
from ptr.utils.errors import FileError

SPLIT_NAMES = {
    "train": {"train", "training"},
    "validation": {"dev", "devel", "development", "val", "valid", "validation"},
    "test": {"test", "testing"},
}


def read_split_directory(
    directory: str | Path, splits: Collection[str], options: ReadOptions = DEFAULT_READ_OPTIONS
) -> dict[str, list[InputRecord]]:
    """Read those of `splits` that have a file in `directory`."""
    return {
        split: list(read_input_records(path, options=options))
        for split, path in find_split_files(directory, splits).items()
    }


def find_split_files(directory: str | Path, splits: Collection[str]) -> dict[str, Path]:
    if not Path(directory).is_dir():
        raise FileError("expected a directory of data files. Check the path.", directory)
    files = _group_files_by_split(Path(directory))
    if not any(files.values()):
        raise FileError(
            f"found no {', '.join(DATA_SUFFIXES)} file with train, dev or test in its name. "
            "Rename the files, or pass them as `train_file`, `validation_file` and `test_file`.",
            directory,
        )
    for split in splits:
        if len(files[split]) > 1:
            raise FileError(
                f"found several {split} files ({', '.join(path.name for path in files[split])}). "
                f"Select one with `{split}_file`.",
                directory,
            )
    return {split: files[split][0] for split in splits if files[split]}


def read_dataset(
    name: str,
    config_name: str | None,
    splits: Collection[str],
    options: ReadOptions = DEFAULT_READ_OPTIONS,
) -> dict[str, list[InputRecord]]:
    """Read those of `splits` that a data set on the Hub, or in a local directory, has."""
    directory = Path(name)
    # Unlike datasets, ptr's readers infer no types, and report the line of an error.
    if (
        config_name is None
        and directory.is_dir()
        and any(_group_files_by_split(directory).values())
    ):
        return read_split_directory(directory, splits, options)
    try:
        if (directory / "dataset_dict.json").is_file():
            dataset_dict = datasets.load_from_disk(name)
        else:
            dataset_dict = datasets.load_dataset(name, config_name)
    except (OSError, ValueError, RuntimeError, datasets.exceptions.DatasetsError) as error:
        raise FileError(
            f"could not load the data set {name!r}: {error} Check its name and the network, "
            "or pass files as `train_file` and `test_file`."
        ) from error
    return {
        split: _parse_dataset(dataset, f"{name}, {key} split", options)
        for split in splits
        for key, dataset in dataset_dict.items()
        if key.lower() in SPLIT_NAMES[split]
    }


def _group_files_by_split(directory: Path) -> dict[str, list[Path]]:
    paths = [
        path
        for path in sorted(directory.iterdir())
        if (any(path.glob("*.ann")) if path.is_dir() else is_data_file(path))
        and not (path.suffix == ".ann" and path.with_suffix(".txt").is_file())
    ]
    return {
        split: [path for path in paths if path.stem.lower() in names]
        or [path for path in paths if names & _split_words(path.stem)]
        for split, names in SPLIT_NAMES.items()
    }


def _split_words(name: str) -> set[str]:
    """Split at punctuation, digits and camel case, as in "CDR_TrainingSet"."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return {word.lower() for word in words}


def _parse_dataset(
    dataset: datasets.Dataset, location: str, options: ReadOptions
) -> list[InputRecord]:
    records = ((f"{location}, row {index}", row) for index, row in enumerate(to_rows(dataset)))
    return list(parse_records(records, options=options))
