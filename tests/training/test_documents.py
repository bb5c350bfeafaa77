import json
import random

import numpy as np
import pytest

from ptr import PTRArguments, PTRModel, PTRTrainer, RelationExtractor
from ptr.training.recipes import JointRecipe, Recipe
from ptr.utils.errors import InputError
from tests.support import RULES_TOML, make_documents, make_rules, read_jsonl, write_jsonl

PEOPLE, FIRMS = ["ada", "bo", "dov", "eli"], ["x1", "x2", "x3", "x4"]
LABELS_BY_NOUN = {"thing": [], "person": ["works_for"], "town": ["works_for", "born_in"]}


def make_report(index):
    """A noun is the second mention of a name, and determines its relations to a later firm."""
    generator, noun = random.Random(index), list(LABELS_BY_NOUN)[index % 3]
    person, firm = generator.choice(PEOPLE), generator.choice(FIRMS)
    text = f"{person} met a firm. the {noun} works. {'and is hired. ' * (index % 2)}at {firm}."
    entities = [
        {"start": text.index(name), "end": text.index(name) + len(name), "type": type_}
        | {"entity_id": type_}
        for name, type_ in ((person, "PER"), (noun, "PER"), (firm, "FIRM"))
    ]
    relations = [{"subject": 0, "object": 2, "relation": x} for x in LABELS_BY_NOUN[noun]]
    return {"id": f"r{index}", "text": text, "entities": entities, "relations": relations}


REPORTS = list(map(make_report, range(36)))


@pytest.fixture(scope="module")
def create_trainer(encoder, tmp_path_factory):
    def create_trainer(data, model=None, validation=None, keywords=(), **arguments):
        model = model or PTRModel.from_encoder(encoder("bert"), make_rules())
        directory = tmp_path_factory.mktemp("out")
        args = PTRArguments(directory, save_strategy="no", learning_rate=3e-3, **arguments)
        return PTRTrainer(model, args, data, validation, **dict(keywords))

    return create_trainer


@pytest.fixture(scope="module")
def trainer(create_trainer):
    recipe = Recipe(joint=JointRecipe(prompt_margin_scale=0, refit_epochs=60, prompt_count=0))
    trainer = create_trainer(REPORTS[:30], None, REPORTS[30:], {"recipe": recipe}, max_steps=30)
    trainer.train()
    return trainer


def list_facts(triples):
    return sorted((each["id"], each["relation"]) for each in triples)


def test_facts_across_sentences_and_their_several_labels_are_learned(trainer):
    metrics = trainer.evaluate()
    assert metrics["eval_micro_f1"] == metrics["eval_cross_sentence_f1"] == 1
    assert metrics["eval_end_to_end_f1"] == 1


def test_raw_text_gives_each_fact_once_with_linked_mentions_and_evidence(trainer):
    reports = REPORTS[30:]
    texts = [{"id": each["id"], "text": each["text"]} for each in reports]
    extractor = RelationExtractor(trainer.model)
    triples = extractor.extract(texts)
    expected = [x | {"id": each["id"]} for each in reports for x in each["relations"]]
    assert list_facts(triples) == list_facts(expected)
    for triple in triples:
        assert triple["subject"]["entity_id"] == "e1"
        assert triple["subject"]["name"] in LABELS_BY_NOUN
        first, second = (each["text"] for each in triple["evidence"])
        assert triple["subject"]["text"] in first
        assert second == f"at {triple['object']['text']}."
    for document in extractor.annotate(texts):
        assert [each.get("entity_id") for each in document["entities"]] == ["e1", "e1", None]


def test_the_output_of_predict_is_scored_with_all_its_labels(trainer, run_cli, tmp_path):
    trainer.save_model(model := tmp_path / "model")
    (rules := tmp_path / "rules.toml").write_text(RULES_TOML)
    gold, output = write_jsonl(tmp_path / "gold.jsonl", REPORTS[30:]), tmp_path / "output.jsonl"
    for command in (["predict"], ["extract"], ["extract", "--format", "documents"]):
        assert run_cli(*command, "--model", model, "--input", gold, "--output", output).status == 0
        if command == ["predict"]:
            assert {len(each["relations"]) for each in read_jsonl(output)} == {0, 1, 2}
        flags = "--rules", rules, "--gold", gold, "--predictions", output, "--json"
        assert json.loads(run_cli("score", *flags).out)["micro_f1"] == 1


@pytest.mark.parametrize(
    ("data", "arguments", "expected"),
    [
        (REPORTS, {}, (200, True, True)),
        (REPORTS, {"multi_label": False}, (200, True, False)),
        (REPORTS[:2] + make_documents(12), {}, (200, True, False)),
        (REPORTS[:2] + make_documents(14), {}, (None, False, False)),
        (REPORTS + make_documents(3), {"context": "sentence"}, (None, False, False)),
        (REPORTS + make_documents(3), {"recipe": "paper"}, (None, False, False)),
        (make_documents(6), {"context": "document", "multi_label": True}, (200, False, True)),
    ],
)
def test_the_data_and_the_arguments_select_the_settings(create_trainer, data, arguments, expected):
    settings = create_trainer(data, **arguments).model.pair_settings
    assert tuple(settings.model_dump().values()) == expected


@pytest.mark.parametrize("arguments", [{"context": "document"}, {"multi_label": True}])
def test_a_model_without_a_pair_head_rejects_the_arguments(create_trainer, arguments):
    with pytest.raises(InputError, match=f"`{next(iter(arguments))}` needs a model with a pair"):
        create_trainer(make_documents(6), recipe="paper", **arguments)


def test_a_student_without_labels_takes_the_settings_of_its_teacher(create_trainer, trainer):
    texts = [each["text"] for each in REPORTS[:3]]
    student = create_trainer(None, keywords={"teacher": trainer.model, "unlabeled_dataset": texts})
    assert student.model.pair_settings == trainer.model.pair_settings
    item, labels = student.train_dataset.encode_item(2), make_rules().labels
    found = {labels[index] for index in np.flatnonzero(item.targets.max(0) > 0.5)}
    assert found == set(labels)
    assert student.model(contexts=[item]).pair_loss.isfinite()


def test_a_sentence_model_continues_on_documents_with_its_weights(create_trainer):
    first = create_trainer(make_documents(6), max_steps=3)
    first.train()
    expected = first.model.joint_heads.pairs.hidden.weight.clone()
    model = create_trainer(REPORTS, first.model).model
    assert model.pair_settings.links_mentions
    assert model.joint_heads.pairs.hidden.weight.equal(expected)


@pytest.mark.parametrize(("max_steps", "is_refitted"), [(1, False), (2, True)])
def test_refitting_follows_a_whole_epoch_and_changes_only_the_pair_head(
    create_trainer, max_steps, is_refitted
):
    weights = []
    for epoch_count in (0, 2):
        keywords = {"recipe": Recipe(joint=JointRecipe(refit_epochs=epoch_count))}
        trainer = create_trainer(REPORTS[:8], keywords=keywords, max_steps=max_steps)
        trainer.train()
        weights.append(trainer.model.state_dict())
    changed = [name for name in weights[0] if not weights[0][name].equal(weights[1][name])]
    assert bool(changed) == is_refitted
    assert all(name.startswith("joint_heads.pairs.") for name in changed)
