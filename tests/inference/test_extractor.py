import shutil
from functools import cache

import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr import InputError, RelationExtractor, load_examples
from tests.support import make_records


@pytest.fixture(scope="module")
def extractor(trained_model_directory):
    return RelationExtractor.from_pretrained(trained_model_directory)


def test_batch_gives_the_predictions_of_single_examples_in_order(extractor):
    records = make_records(40)
    single = [extractor.predict(record)[0] for record in records]
    assert extractor.predict(records) == [
        pytest.approx(prediction, abs=1e-5) for prediction in single
    ]
    assert [prediction["id"] for prediction in single] == [record["id"] for record in records]


def test_dataset_gives_the_predictions_of_its_records(extractor, files):
    assert extractor.predict(load_examples(files.train)) == extractor.predict(make_records(123))


def test_empty_input_gives_empty_output(extractor):
    assert extractor.predict([]) == []


def test_label_excluded_by_types_is_never_predicted(extractor):
    record = make_records(1)[0]
    assert extractor.predict([record | {"subject_type": "per"}])[0]["relation"] == "works_for"
    (prediction,) = extractor.predict([record | {"subject_type": "ORG"}], top_k=9)
    assert {best["relation"] for best in prediction["top_k"]} == {"none", "employs", "born_in"}
    assert sum(best["score"] for best in prediction["top_k"]) == pytest.approx(1, abs=1e-5)


def test_explanation_has_the_sentence_and_each_masks_words(extractor):
    explanation = extractor.predict(make_records(1), explain=True)[0]["explanation"]
    assert explanation["sentence"] == "the person ada works for firm x0."
    best = [(mask["sub_prompt"], mask["words"][0]["word"]) for mask in explanation["masks"]]
    assert best == [
        ("subject", "person"),
        ("predicate", "works"),
        ("predicate", "for"),
        ("predicate", ""),
        ("object", "firm"),
    ]


def test_bf16_is_near_fp32(model):
    exact, mixed = (
        [
            prediction["score"]
            for prediction in RelationExtractor(model, precision).predict(make_records(8))
        ]
        for precision in ("fp32", "bf16")
    )
    assert mixed == pytest.approx(exact, abs=0.05)
    assert mixed != exact


def test_error_names_the_invalid_example(extractor):
    with pytest.raises(InputError, match="example 1: object: 'zed' has no whole-word match"):
        extractor.predict([*make_records(1), {"text": "a b", "subject": "a", "object": "zed"}])


UNUSUAL_TEXTS = st.lists(
    st.sampled_from(["😀", "é", "e\u0301", "北京", "<mask>", "{object}", "</s>", " ", "a"]),
    max_size=6,
).map("".join)


@given(UNUSUAL_TEXTS, UNUSUAL_TEXTS, UNUSUAL_TEXTS)
def test_nested_mentions_keep_their_offsets_in_any_text(
    document_model_directory, before, inside, after
):
    outer = f"bo{inside}x"
    spans = [(len(before), len(before) + length) for length in (2, len(outer))]
    document = {
        "text": before + outer + after,
        "entities": [{"start": a, "end": b, "text": outer[: b - a]} for a, b in spans],
    }
    triples = load_cached_extractor(document_model_directory).extract(document, threshold=0)
    assert {(t["subject"]["text"], t["object"]["text"]) for t in triples} == {
        ("bo", outer),
        (outer, "bo"),
    }


load_cached_extractor = cache(RelationExtractor.from_pretrained)


def test_predict_proba_has_the_scores_of_predict_in_label_order(extractor):
    records = [*make_records(7), make_records(1)[0] | {"subject_type": "ORG"}]
    probabilities, labels = extractor.predict_proba(records), extractor.rules.labels
    for row, prediction in zip(probabilities, extractor.predict(records, top_k=4), strict=True):
        scores = {each["relation"]: each["score"] for each in prediction["top_k"]}
        assert row.tolist() == pytest.approx([scores.get(label, 0) for label in labels], abs=1e-6)
    assert probabilities[-1, labels.index("works_for")] == 0
    assert extractor.predict_proba([]).shape == (0, 4)


def test_data_frame_and_column_batch_are_read_by_rows(extractor, document_model_directory):
    records = make_records(5)
    frame, expected = pandas.DataFrame(records), extractor.predict(records)
    assert extractor.predict(frame) == extractor.predict(frame.to_dict("list")) == expected
    extractor = RelationExtractor.from_pretrained(document_model_directory)
    triples = extractor.extract(records, threshold=0)
    assert extractor.extract(frame, threshold=0) == triples != []


def test_rules_that_differ_from_the_models_are_rejected(trained_model_directory):
    with pytest.raises(InputError, match="other rules"):
        RelationExtractor.from_pretrained(trained_model_directory, rules="semeval")


def test_hub_options_select_a_cached_revision(trained_model_directory, tmp_path, extractor):
    repository, commit = tmp_path / "models--owner--name", "a" * 40
    shutil.copytree(trained_model_directory, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "v1").write_text(commit)
    options = {"cache_dir": tmp_path, "local_files_only": True, "token": False}
    loaded = RelationExtractor.from_pretrained("owner/name", revision="v1", **options)
    assert loaded.predict(make_records(3)) == extractor.predict(make_records(3))
    with pytest.raises(InputError, match="could not load"):
        RelationExtractor.from_pretrained("owner/name", **options)
