from collections import Counter

import datasets
import pytest

from ptr import InputError, draw_k_shot, load_examples
from ptr.data.splits import SPLIT_NAMES, read_dataset, read_split_directory
from tests.support import make_records, read_pairs, to_pairs, write_jsonl


def test_date_like_and_null_like_strings_stay_strings(tmp_path):
    records = [
        {"id": "2001-02-03", "text": "2001-02-03", "label": label} for label in ("NA", "None", 1)
    ]
    path = write_jsonl(tmp_path / "train.jsonl", records)
    dataset = load_examples(path)
    assert isinstance(dataset, datasets.Dataset)
    assert list(dataset["relation"]) == ["NA", "None", "1"]
    assert to_pairs(dataset) == read_pairs(path)
    assert read_dataset(str(tmp_path), None, ["train"])["train"][0].text == "2001-02-03"


def test_k_shot_draws_at_most_k_examples_per_label():
    records = [*make_records(40), {"text": "a", "label": "rare"}]
    counts = Counter(draw_k_shot(records, 3, seed=1)["relation"])
    assert counts == {"works_for": 3, "employs": 3, "born_in": 3, "none": 3, "rare": 1}


def test_k_shot_depends_only_on_ids_and_the_seed():
    records = make_records(40)

    def draw_ids(rows, k, seed):
        return set(draw_k_shot(rows, k, seed)["id"])

    # Published runs are reproducible only while this sample is unchanged.
    assert draw_ids(records, 1, 1) == {"e2", "e20", "e25", "e7"}
    assert draw_ids(records[::-1], 3, 1) == draw_ids(records, 3, 1) != draw_ids(records, 3, 2)
    assert draw_ids(records, 2, 1) < draw_ids(records, 3, 1)


def test_split_files_are_found_by_name(tmp_path):
    names = {"TRAIN_FILE.TXT": 3, "my-val.jsonl": 2, "test.json": 1, "test_old.json": 4}
    for name, size in (names | {"latest.json": 5, "constraint.txt": 6}).items():
        write_jsonl(tmp_path / name, make_records(size))
    sizes = {
        split: len(rows) for split, rows in read_split_directory(tmp_path, SPLIT_NAMES).items()
    }
    assert sizes == {"train": 3, "validation": 2, "test": 1}

    write_jsonl(tmp_path / "train_2.txt", make_records(1))
    with pytest.raises(InputError, match=r"several train files.*`train_file`"):
        read_split_directory(tmp_path, SPLIT_NAMES)


@pytest.mark.parametrize("file_format", ["arrow", "parquet"])
def test_class_label_indices_become_names(tmp_path, file_format):
    rows = {"sentence": ["<e1>a</e1> met <e2>b</e2>"] * 2, "relation": [1, 0]}
    classes = datasets.ClassLabel(names=["none", "employs"])
    dataset = datasets.Dataset.from_dict(rows).cast_column("relation", classes)
    if file_format == "arrow":
        datasets.DatasetDict(train=dataset).save_to_disk(tmp_path)
    else:
        dataset.to_parquet(tmp_path / "train.parquet")
    examples = read_dataset(str(tmp_path), None, SPLIT_NAMES)["train"]
    assert [(example.text, example.relation) for example in examples] == [
        ("a met b", "employs"),
        ("a met b", "none"),
    ]


def test_unavailable_dataset_is_rejected():
    with pytest.raises(InputError, match="could not load the data set"):
        read_dataset("nobody/nothing", None, SPLIT_NAMES)
