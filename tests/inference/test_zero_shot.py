import json

import pytest
import torch
import transformers

from ptr import InputError, RelationExtractor
from tests.support import make_documents, make_rules, read_jsonl, write_jsonl

RULES = make_rules(template="{text} The [subject] {subject} [predicate] the [object] {object}.")
EXAMPLE = {
    "text": "ada met bo",
    "subject": {"start": 0, "end": 3, "type": "PER"},
    "object": {"start": 8, "end": 10, "type": "FIRM"},
}


def test_scores_are_normalized_entailment_odds(entailment):
    hypotheses = {
        "works_for": "The person ada works for the firm bo.",
        "born_in": "The person ada was born in the town bo.",
    }
    model = transformers.AutoModelForSequenceClassification.from_pretrained(entailment)
    tokenizer, odds = transformers.AutoTokenizer.from_pretrained(entailment), {"none": 1.0}
    for label, hypothesis in hypotheses.items():
        with torch.no_grad():
            logits = model(**tokenizer("ada met bo", hypothesis, return_tensors="pt")).logits
        probability = logits.softmax(1)[0, model.config.label2id["ENTAILMENT"]].item()
        odds[label] = probability / (1 - probability)
    extractor = RelationExtractor.from_pretrained(entailment, rules=RULES)
    (prediction,) = extractor.predict(EXAMPLE, top_k=4)
    expected = {label: value / sum(odds.values()) for label, value in odds.items()}
    assert {each["relation"]: each["score"] for each in prediction["top_k"]} == pytest.approx(
        expected, abs=1e-5
    )


def test_extract_accepts_entailment_model_with_rules(run_cli, entailment, files, documents):
    flags = ["--model", entailment, "--rules", files.rules, "--input", documents.test]
    result = run_cli("extract", *flags, "--threshold", 0, "--explain")
    triples = [json.loads(line) for line in result.out.splitlines()]
    assert len(triples) == 12 * 8
    assert all(triple["subject"]["text"] in triple["explanation"]["sentence"] for triple in triples)


def test_untrained_model_requires_entailment_head_and_rules(entailment, next_sentence, encoder):
    for name, rules in [(entailment, None), (next_sentence, RULES), (encoder(), RULES)]:
        with pytest.raises(InputError, match="not a trained relation"):
            RelationExtractor.from_pretrained(name, rules=rules)


def test_entailment_teacher_needs_no_labeled_data(run_cli, entailment, encoder, files, tmp_path):
    unlabeled_documents = [{**document, "relations": None} for document in make_documents(4)]
    flags = ["--rules", files.rules, "--teacher", entailment, "--model_name_or_path", encoder()]
    flags += [
        "--unlabeled_file",
        write_jsonl(tmp_path / "unlabeled.jsonl", unlabeled_documents),
        "--max_steps",
        2,
    ]
    result = run_cli("train", *flags, "--output_dir", tmp_path / "out", "--test_file", files.test)
    assert "labeled 32 examples" in result.err
    assert len(read_jsonl(tmp_path / "out" / "test_predictions.jsonl")) == 21


def test_rule_hypothesis_overrides_template(entailment):
    table = RULES.to_dict()
    rule_tables = {
        label: rule | {"hypothesis": "{object}: {subject} [predicate]"}
        for label, rule in table["rules"].items()
    }
    custom_rules = make_rules(template=table["template"], rules=rule_tables)
    extractor = RelationExtractor.from_pretrained(entailment, rules=custom_rules)
    (prediction,) = extractor.predict(EXAMPLE, explain=True)
    predicate = table["rules"][prediction["relation"]]["predicate"]
    assert prediction["explanation"]["sentence"] == f"bo: ada {predicate}"
    # Equality ignores hypotheses, so a model trained without them still matches its rule file.
    assert custom_rules == RULES
    with pytest.raises(InputError, match="a hypothesis may use"):
        make_rules(rules=rule_tables | {"none": rule_tables["none"] | {"hypothesis": "{text}"}})
