import json
import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ptr import PTRArguments, PTRModel, PTRTrainer, RelationExtractor
from ptr.data.formats.records import to_input_records
from ptr.data.labeled_contexts import MentionSwapper, group_by_context
from ptr.joint.annotations import UNKNOWN_TAG
from ptr.joint.tags import OUTSIDE, UNIT, get_tag
from ptr.utils.errors import InputError
from tests.support import (
    make_document,
    make_documents,
    make_records,
    make_rules,
    read_tree,
    to_pairs,
)

NAMES = "ada", "bo", "dov", "eli"
NESTED = [
    make_document(
        f"{name} works at the {town} firm",
        {name: "PER", f"{town} firm": "FIRM", town: "TOWN"},
        [(0, 1, "works_for")],
    )
    for name in NAMES
    for town in ("x1", "x2", "x3")
] + [make_document("and a thing", {})]
SPREADSHEET = [
    {"text": "Ada works at Norvale with Bo in May", "subject": "Ada", "object": "Norvale"},
    {"text": "Eli works at Quill and not at Norvale", "subject": "Eli", "object": "Quill"},
]
SPREADSHEET = [row | {"relation": "works_for"} for row in SPREADSHEET]


@pytest.fixture
def create_trainer(encoder, tmp_path):
    def create_trainer(data, model=None, validation=None, **arguments):
        model = model or PTRModel.from_encoder(encoder("bert"), make_rules())
        args = PTRArguments(tmp_path / "out", save_strategy="no", learning_rate=3e-3, **arguments)
        return PTRTrainer(model, args, data, validation)

    return create_trainer


def list_entities(document):
    return sorted((each["start"], each["end"], each["type"]) for each in document["entities"])


def test_nested_entities_and_their_relations_are_learned(create_trainer):
    trainer = create_trainer(NESTED, validation=NESTED, max_steps=60)
    trainer.train()
    assert trainer.model.joint_settings.level_count == 2
    results = RelationExtractor(trainer.model).annotate([each["text"] for each in NESTED])
    assert list(map(list_entities, results)) == list(map(list_entities, NESTED))
    metrics = trainer.evaluate()
    assert (
        metrics["eval_entity_f1"] == metrics["eval_end_to_end_f1"] == metrics["eval_micro_f1"] == 1
    )


def test_an_unannotated_name_in_a_spreadsheet_is_unknown_but_unrelated(create_trainer):
    dataset = create_trainer(SPREADSHEET).train_dataset
    item, entity = dataset.encode_item(0), get_tag(0, UNIT)
    expected = [entity, OUTSIDE, OUTSIDE, entity, OUTSIDE, UNKNOWN_TAG, OUTSIDE, UNKNOWN_TAG]
    assert item.tags[:, 0].tolist() == expected
    labels = make_rules().labels
    mention_count = len(item.context.mentions)
    assert mention_count > 2
    assert sorted(labels[id_] for id_ in item.targets.argmax(1)) == sorted(
        ["works_for", "employs", *["none"] * (mention_count * (mention_count - 1) - 2)]
    )


@pytest.mark.parametrize("tags_every_word", [True, False])
def test_a_wrongly_recognized_span_is_trained_as_unrelated(create_trainer, tags_every_word):
    document = make_document("ada met bo town", {"ada": "PER", "bo": "PER"}, [(0, 1, "born_in")])
    trainer = create_trainer([document])
    heads, item = trainer.model.eval().joint_heads, trainer.train_dataset.encode_item(0)
    with torch.no_grad():
        for layer in heads.pairs.verbalizer.masks:
            layer.bias.zero_()
        # Every word is now recognized as an entity, or none is.
        heads.entities.bias[0, get_tag(0, UNIT) if tags_every_word else OUTSIDE] = 30
        pair_count = trainer.model(contexts=[item]).pair_loss / np.log(4)
    assert pair_count == pytest.approx(12 if tags_every_word else 2)


def test_the_loss_is_the_weighted_sum_of_its_logged_parts(create_trainer):
    trainer = create_trainer(make_documents(12), max_steps=2, logging_steps=1)
    trainer.train()
    for log in trainer.state.log_history[:2]:
        prompt_loss = trainer.plan.joint.prompt_loss_weight * (log["mask_loss"] + log["label_loss"])
        assert log["loss"] == pytest.approx(
            log["entity_loss"] + log["pair_loss"] + prompt_loss, 1e-4
        )
    assert trainer.state.log_history[0]["mask_loss"] > 0


def test_accumulation_gives_the_gradients_of_one_batch(create_trainer):
    weights = []
    for batch_size, count in ((6, 1), (2, 3)):
        trainer = create_trainer(
            make_documents(7),
            per_device_train_batch_size=batch_size,
            gradient_accumulation_steps=count,
            max_steps=3,
            optim="sgd",
            max_grad_norm=0,
        )
        trainer.train()
        weights.append(torch.cat([each.flatten() for each in trainer.model.parameters()]))
    torch.testing.assert_close(*weights, atol=1e-5, rtol=1e-4)


def test_bf16_with_lora_gives_about_the_loss_of_fp32(create_trainer):
    options = {"max_steps": 2, "lora_rank": 4, "frozen_layers": 1}
    expected, actual = (
        create_trainer(make_documents(6), bf16=bf16, **options).train().training_loss
        for bf16 in (False, True)
    )
    assert actual == pytest.approx(expected, rel=0.05)
    assert actual != expected


def test_every_parameter_gets_a_gradient_from_a_context_without_entities(create_trainer):
    trainer = create_trainer(NESTED)
    model, item = trainer.model, trainer.train_dataset.encode_item(len(NESTED) - 1)
    with torch.no_grad():
        model.joint_heads.entities.bias[:, OUTSIDE] = 9
    losses = model(contexts=[item])
    sum(losses).backward()
    assert losses.pair_loss == losses.mask_loss == losses.label_loss == 0
    assert all(each.grad is not None for each in model.parameters() if each.requires_grad)


def test_continued_training_adds_types_and_keeps_the_trained_ones(create_trainer, tmp_path):
    trainer = create_trainer(make_documents(12), max_steps=20)
    trainer.train()
    trainer.save_model(tmp_path / "first")
    texts = [each["text"] for each in make_documents(3)]
    expected = RelationExtractor(trainer.model).annotate(texts)
    model = create_trainer(NESTED, PTRModel.from_pretrained(tmp_path / "first")).model
    assert model.joint_settings.entity_types == ["DATE", "FIRM", "PER", "TOWN"]
    actual = RelationExtractor(model).annotate(texts)
    assert list(map(list_entities, actual)) == list(map(list_entities, expected))


@pytest.mark.parametrize("data", [make_documents(6), make_records(8), SPREADSHEET])
def test_a_saved_model_quotes_no_training_mention(create_trainer, tmp_path, data):
    create_trainer(data).save_model(tmp_path / "model")
    assert json.loads((tmp_path / "model" / "entities.json").read_text())["mentions"] == {}
    assert not any(
        b"cyrilla" in x or b"Norvale" in x for x in read_tree(tmp_path / "model").values()
    )


def test_a_model_of_single_pairs_with_their_own_negatives_cannot_extract(create_trainer):
    extractor = RelationExtractor(create_trainer(make_records(16)).model)
    with pytest.raises(InputError, match=r"single pairs.*Use predict.*train on documents"):
        extractor.extract(make_documents(1))
    assert len(extractor.predict(make_documents(1))) == 8


def test_rows_that_list_all_pairs_of_their_texts_can_extract(create_trainer):
    rows = [pair.to_example() for pair in to_pairs(NESTED, make_rules())]
    extractor = RelationExtractor(create_trainer(rows).model)
    assert len(extractor.extract(NESTED[:1], threshold=0)) >= 3


def test_a_new_model_without_an_entity_head_asks_for_a_source(create_trainer):
    extractor = RelationExtractor(create_trainer(make_documents(6), recipe="paper").model)
    for inputs in ("ada works at x1", {"text": "ada works at x1", "entities": []}):
        with pytest.raises(InputError, match=r"`entities`.*`ner_model`"):
            extractor.extract(inputs)
    assert extractor.extract(NESTED, threshold=0)


@given(st.integers(0, 999), st.floats(0, 1))
def test_swapping_keeps_each_mention_a_name_of_its_type(seed, probability):
    records = to_input_records(make_documents(6) + NESTED)
    weighted = [(pair, {pair.label: 1}) for pair in to_pairs(records, make_rules())]
    contexts = group_by_context(records, weighted, False)
    names = {(each.text[m.start : m.end], m.type) for each in contexts for m in each.entities}
    context = contexts[seed % len(contexts)]
    swapped = MentionSwapper(contexts).swap(context, probability, random.Random(seed))
    assert {(swapped.text[m.start : m.end], m.type) for m in swapped.entities} <= names
    assert list(swapped.pairs.values()) == list(context.pairs.values())
    assert {mention for pair in swapped.pairs for mention in pair} <= set(swapped.entities)


def test_true_relations_keep_their_negatives_when_documents_are_added(encoder, rules):
    def list_contexts(records):
        trainer = PTRTrainer(PTRModel.from_encoder(encoder(), rules), train_dataset=records)
        return trainer.train_dataset.contexts

    examples = [each for each in make_records(12) if each["relation"] != "none"]
    documents = make_documents(3)
    expected = list_contexts(examples)
    assert list_contexts(examples + documents) == expected + list_contexts(documents)
    assert all({"none": 1.0} in context.pairs.values() for context in expected)
