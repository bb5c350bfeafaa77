import json
import subprocess
import sys

import pytest

from ptr import Rules
from ptr.nsp import Task
from ptr.nsp.data import read_examples
from tests.support import ROOT, get_shared_data, read_pairs

SPLITS = ("train", "dev", "test")


@pytest.fixture
def run_converter(tmp_path):
    def run_converter(name, *argv, read=read_pairs, **flags):
        argv += tuple(f"--{flag}={value}" for flag, value in flags.items())
        script = ROOT / "data_scripts" / f"{name}.py"
        command = [sys.executable, script, *argv, "--output_dir", tmp_path / "out"]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            return result.returncode, result.stderr
        return {path.stem: list(read(path)) for path in (tmp_path / "out").iterdir()}

    return run_converter


def write_tacred(directory, ids_by_split):
    """Write a synthetic sentence in TACRED's format, once for each id."""
    record = {"token": ["Ilo", "-LRB-", "41", "-RRB-"], "relation": "per:age"}
    record |= {"subj_start": 0, "subj_end": 0, "obj_start": 2, "obj_end": 2}
    record |= {"subj_type": "PERSON", "obj_type": "NUMBER"}
    for split, ids in ids_by_split.items():
        (directory / f"{split}.json").write_text(json.dumps([record | {"id": id_} for id_ in ids]))


def get_labels(pairs):
    return {pair.id: pair.label for pair in pairs}


def test_tacrev_changes_only_patched_labels(run_converter, tmp_path):
    paths = {split: get_shared_data(f"tacred/tacrev_{split}_patch.json") for split in SPLITS[1:]}
    patches = {
        split: {record["id"]: record["relation"] for record in json.loads(path.read_text())}
        for split, path in paths.items()
    }
    write_tacred(tmp_path, {split: ["unpatched", *patches.get(split, [])] for split in SPLITS})

    status, message = run_converter(
        "tacrev", tacred_dir=tmp_path, dev_patch=paths["test"], test_patch=paths["dev"]
    )
    assert (status, "not swapped" in message) == (2, True)
    splits = run_converter(
        "tacrev", tacred_dir=tmp_path, dev_patch=paths["dev"], test_patch=paths["test"]
    )
    for split in SPLITS:
        assert get_labels(splits[split]) == {"unpatched": "per:age"} | patches.get(split, {})


def test_retacred_relabels_and_drops_unmapped_ids(run_converter, tmp_path):
    write_tacred(tmp_path, {split: ["dropped", split] for split in SPLITS})
    patches = {f"{split}_patch": tmp_path / f"{split}.map" for split in SPLITS}
    for split, path in zip(SPLITS, patches.values(), strict=True):
        path.write_text(json.dumps({split: "per:identity"}))
    splits = run_converter("retacred", tacred_dir=tmp_path, **patches)
    for split in SPLITS:
        assert get_labels(splits[split]) == {split: "per:identity"}
        assert splits[split][0].get_template_fields()["object"] == "41"
        assert splits[split][0].types == ("PERSON", "NUMBER")


def test_semeval_creates_dev_split_and_rejects_overwrite(run_converter):
    directory = get_shared_data("semeval")
    flags = {
        "train_file": directory / "TRAIN_FILE.TXT",
        "test_file": directory / "TEST_FILE_FULL.TXT",
    }
    splits = run_converter("semeval", **flags)
    assert [len(splits[split]) for split in SPLITS] == [7000, 1000, 2717]
    assert {*splits["train"], *splits["dev"]} == {*read_pairs(flags["train_file"])}
    assert 150 < sum(pair.label == "Other" for pair in splits["dev"]) < 200
    assert run_converter("semeval", **flags)[0] == 2


def test_trec_labels_match_rules(run_converter):
    directory = get_shared_data("trec")
    splits = run_converter(
        "trec", train_file=directory / "train.txt", test_file=directory / "test.txt"
    )
    assert (len(splits["train"]), len(splits["test"])) == (5452, 500)
    assert set(get_labels(splits["train"]).values()) == set(Rules.load("trec").labels)


@pytest.mark.parametrize(
    ("directory", "record_count"),
    [
        ("agnews", 7600),
        ("sst2", 872),
        ("rte", 277),
        ("coarsewsd", 4964),
        ("fewclue/eprstmt", 674),
        ("fewclue/tnews", 2490),
        ("fewclue/ocnli", 2584),
        ("fewclue/bustm", 1836),
        ("fewclue/csl", 2902),
        ("fewclue/chid", 2086),
        ("fewclue/cluewsc", 1040),
    ],
)
def test_nsp_records_match_task(run_converter, directory, record_count):
    name = directory.split("/")[-1]
    splits = run_converter("nsp", name, read=read_examples, input_dir=get_shared_data(directory))
    task = Task.load("senses" if name == "coarsewsd" else name)
    assert (
        sum(bool(task.resolve_label(r) and task.build_pairs(r)) for s in SPLITS for r in splits[s])
        == record_count
    )
