import json
from itertools import pairwise

import pytest
import torch
from safetensors.torch import load_file

from ptr import PTRTrainer, RelationExtractor
from ptr.training.distillation import generate_pseudo_labels
from ptr.training.self_training import read_unlabeled_records
from tests.support import make_rules, read_jsonl, write_jsonl


@pytest.fixture
def run_train(run_cli, encoder, files, tmp_path):
    flags = ["--model_name_or_path", encoder(), "--learning_rate", "3e-3"]
    return lambda name, *extra_flags: run_cli(
        "train", *flags, "--output_dir", tmp_path / name, *extra_flags
    )


@pytest.fixture
def unlabeled_file(files, tmp_path):
    records = [{**record, "relation": None} for record in read_jsonl(files.train)]
    return write_jsonl(tmp_path / "unlabeled.jsonl", records)


def to_tuple(pair):
    fields = pair.get_template_fields()
    return fields["subject"], pair.label, fields["object"]


def load_weights(directory):
    return load_file(directory / "model.safetensors")


def test_student_learns_from_teacher_without_labeled_data(
    run_train, trained_model_directory, unlabeled_file, files, tmp_path
):
    result = run_train(
        "out",
        "--teacher",
        trained_model_directory,
        "--unlabeled_file",
        unlabeled_file,
        "--test_file",
        files.test,
    )
    assert json.loads(result.out)["test_micro_f1"] > 0.8
    assert json.loads((tmp_path / "out" / "train_ids.json").read_text()) == []


def test_self_training_ignores_labels_of_unlabeled_file(run_train, unlabeled_file, files, tmp_path):
    mislabeled = [{**record, "relation": "owns"} for record in read_jsonl(unlabeled_file)]
    flags = ["--rules", files.rules, "--train_file", files.train, "--k_shot", 2, "--max_steps", 4]
    run_train("supervised", *flags)
    run_train("unlabeled", *flags, "--unlabeled_file", unlabeled_file)
    run_train(
        "mislabeled",
        *flags,
        "--unlabeled_file",
        write_jsonl(tmp_path / "mislabeled.jsonl", mislabeled),
    )
    torch.testing.assert_close(
        load_weights(tmp_path / "unlabeled"), load_weights(tmp_path / "mislabeled")
    )
    with pytest.raises(AssertionError):
        torch.testing.assert_close(
            load_weights(tmp_path / "unlabeled"), load_weights(tmp_path / "supervised")
        )
    assert len(json.loads((tmp_path / "unlabeled" / "train_ids.json").read_text())) == 8
    assert not list((tmp_path / "unlabeled").glob("checkpoint-*"))


def test_self_training_resumes_with_its_teacher(run_train, unlabeled_file, files, tmp_path):
    flags = ["--rules", files.rules, "--train_file", files.dev, "--unlabeled_file", unlabeled_file]
    flags += ["--max_steps", 4, "--save_steps", 2]
    run_train("out", *flags)
    expected_weights = {
        name: weight.clone() for name, weight in load_weights(tmp_path / "out").items()
    }
    resumed = run_train(
        "out", *flags, "--resume_from_checkpoint", tmp_path / "out" / "checkpoint-2"
    )
    assert resumed.status == 0 and "Training a teacher" not in resumed.err
    torch.testing.assert_close(load_weights(tmp_path / "out"), expected_weights)


def test_student_learns_pseudo_labels_of_raw_text(
    run_train, document_model_directory, tmp_path, monkeypatch
):
    text = "ada works at x0 and a thing. bo met y.\n\nbo was born in x1 and a thing.\n"
    (path := tmp_path / "raw.txt").write_text(text)
    labeled_pairs = []

    def record_pseudo_labels(*args):
        pseudo_labels = generate_pseudo_labels(*args)
        labeled_pairs.extend(pseudo_labels.pairs)
        return pseudo_labels

    monkeypatch.setattr("ptr.training.preparation.generate_pseudo_labels", record_pseudo_labels)
    result = run_train("out", "--teacher", document_model_directory, "--unlabeled_file", path)
    assert "labeled 14 examples, 2 with a relation" in result.err
    positives = [to_tuple(pair) for pair in labeled_pairs if pair.label != "no_relation"]
    assert positives == [("ada", "works_for", "x0"), ("bo", "born_in", "x1")]
    expected = [pair.label for pair in labeled_pairs]
    examples = [pair.to_example() for pair in labeled_pairs]
    # As a control, a student whose weights do not change must not predict the same labels.
    flags = ["--teacher", document_model_directory, "--unlabeled_file", path, "--max_steps", 1]
    run_train("control", *flags, "--learning_rate", 1e-12)
    for name in ("out", "control"):
        predictions = RelationExtractor.from_pretrained(tmp_path / name).predict(examples)
        assert ([each["relation"] for each in predictions] == expected) == (name == "out")


def test_a_teacher_of_single_pairs_cannot_label_documents(
    run_train, trained_model_directory, documents, files
):
    teachers = (
        ["--teacher", trained_model_directory],
        ["--rules", files.rules, "--train_file", files.train],
    )
    for flags in teachers:
        result = run_train("out", *flags, "--unlabeled_file", documents.test)
        assert result.status == 2
        assert "single pairs" in result.err
        assert "Training plan" not in result.err


def test_text_file_in_known_format_is_not_raw_text(tmp_path):
    (path := tmp_path / "unlabeled.TXT").write_text('1\t"<e1>a</e1> met <e2>b</e2>."\r\nOther\r\n')
    assert [record.text for record in read_unlabeled_records(path, make_rules(), False)] == [
        "a met b."
    ]


def test_missing_or_incompatible_teacher_is_rejected(
    run_train, trained_model_directory, unlabeled_file, files
):
    without_teacher = run_train(
        "a", "--rules", files.rules, "--unlabeled_file", unlabeled_file, "--test_file", files.test
    )
    assert without_teacher.status == 2 and "--teacher" in without_teacher.err
    with_other_labels = run_train(
        "b",
        "--rules",
        "semeval",
        "--teacher",
        trained_model_directory,
        "--unlabeled_file",
        unlabeled_file,
    )
    assert with_other_labels.status == 2 and "same labels" in with_other_labels.err


def test_a_term_list_marks_the_entities_and_leaves_other_names_unknown(model, entailment, tmp_path):
    texts, terms = ["Ada met Bo and Cyrilla."], {"Ada": "PER", "Bo": "PER"}
    trainer = PTRTrainer(model, unlabeled_dataset=texts, teacher=entailment, entities=terms)
    (context,) = trainer.train_dataset.contexts
    assert [(*each.offsets, each.type) for each in context.entities] == [
        (0, 3, "PER"),
        (8, 10, "PER"),
    ]
    assert (15, 22) in context.unknown_spans
    assert not (context.has_all_entities or context.has_all_relations)


def test_training_from_a_term_list_finds_names_outside_it(run_train, entailment, files, tmp_path):
    names = [f"{first}{second}" for first in "BDFGK" for second in ("a", "el", "ix", "or")]
    texts = [f"{a} works at {b} and a thing." for a, b in pairwise(names)]
    (tmp_path / "raw.txt").write_text("\n\n".join(texts))
    (tmp_path / "terms.csv").write_text("".join(f"{name},PER\n" for name in names[:12]))
    flags = ["--rules", files.rules, "--teacher", entailment, "--max_steps", 60]
    flags += ["--unlabeled_file", tmp_path / "raw.txt", "--entities", tmp_path / "terms.csv"]
    assert run_train("out", *flags).status == 0
    (document,) = RelationExtractor.from_pretrained(tmp_path / "out").annotate(texts[-1])
    assert [(x["text"], x["type"]) for x in document["entities"]] == [
        ("Kix", "PER"),
        ("Kor", "PER"),
    ]


def test_a_term_list_needs_unlabeled_text(run_train, files):
    result = run_train("out", "--rules", files.rules, "--train_file", files.dev, "--entities", "a")
    assert (result.status, "Give --unlabeled_file" in result.err) == (2, True)
