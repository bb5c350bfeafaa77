import json
import random
import tomllib

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from ptr import Rules
from ptr.data.formats.records import to_input_records
from ptr.rule_induction.annotations import collect_annotated_examples
from ptr.rule_induction.draft import draft_rules
from ptr.rule_induction.label_names import assign_type_words
from ptr.rule_induction.label_word_search import search_label_words
from ptr.rule_induction.type_constraints import infer_type_constraints
from ptr.rules.writing import format_rules
from ptr.schema.documents import Document, Example, Mention, Relation
from ptr.utils.errors import LabelError
from tests.support import LANGUAGE_TEXTS, make_document, make_records, write_jsonl


def make_labeled_records(*labels, **fields):
    return [
        {"text": f"a b {index}", "subject": "a", "object": "b", "relation": label, **fields}
        for index, label in enumerate(labels)
    ]


def parse_examples(records):
    return collect_annotated_examples(to_input_records(records))


def draft_from_records(records, negative=None):
    return draft_rules(parse_examples(records), negative)


def test_phrases_come_from_label_and_types():
    records = make_labeled_records(*["org:founded_by"] * 9, subject_type="ORG", object_type="Peop")
    assert draft_from_records(records).to_dict()["rules"]["org:founded_by"] == {
        "subject": "organization",
        "predicate": "is founded by",
        "object": "person",
        "subject_types": ["ORG"],
        "object_types": ["Peop"],
    }


@pytest.mark.parametrize(
    ("labels", "requested_negative", "negative", "relations"),
    [
        (["R1", "R2"], None, "no_relation", ["R1", "R2"]),
        (["R1", "r1", "R1", "Other"], None, "Other", ["R1"]),
        (["R1", "R0"], "r0", "R0", ["R1"]),
        (["R1", "NA"], "nothing", "nothing", ["R1"]),
    ],
)
def test_pairs_get_negative_rule(labels, requested_negative, negative, relations):
    rules = draft_from_records(make_labeled_records(*labels), requested_negative)
    assert (rules.negative, rules.relations) == (negative, relations)


@pytest.mark.parametrize(
    ("label", "predicate"),
    [
        ("PART-OF", "is part of"),
        ("SubClass-Of", "is subclass of"),
        ("Work_For", "works for"),
        ("treats", "treats"),
        ("consists_of", "consists of"),
        ("born_in", "is born in"),
        ("per:siblings", "has siblings"),
        ("per:cause_of_death", "has death cause"),
        ("located in the administrative entity", "is located in"),
        ("Entity-Origin(e1,e2)", "has origin"),
        ("Entity-Origin(e2,e1)", "is origin of"),
    ],
)
def test_predicate_has_a_verb(label, predicate):
    rules = draft_from_records(make_labeled_records(label))
    assert rules.to_dict()["rules"][label]["predicate"] == predicate


def test_type_word_is_the_distinctive_one():
    words = assign_type_words(["Person-Name", "Location-Name", "DrugClass", "FoodClass"])
    assert sorted(words.values()) == ["drug", "food", "location", "person"]


@given(st.lists(st.lists(st.sampled_from(["per", "Person", "Name", "-", "_"]), min_size=1)))
def test_distinct_types_get_distinct_words(parts):
    words = assign_type_words(map("".join, parts))
    assert len(set(words.values())) == len({name.casefold() for name in words})


@pytest.mark.parametrize(
    ("language", "label", "expected"),
    [
        ("zh", "创办", "{text}人物{subject}创办机构{object}。"),
        ("de", "wohnt_in", "{text} Person {subject} wohnt in Organisation {object}."),
        ("fr", "habite", "{text} person {subject} habite organization {object}."),
    ],
)
def test_wording_fits_the_language(language, label, expected):
    text = LANGUAGE_TEXTS[language]
    subject, object_ = Mention(0, 1, "PER"), Mention(2, 3, "ORG")
    examples = [Example("", f"{text} {index}", subject, object_, label) for index in range(9)]
    assert draft_rules(examples).render_template(label) == expected


def test_labels_are_named_by_rel_info(run_cli, tmp_path):
    data = write_jsonl(tmp_path / "train.jsonl", make_labeled_records("P19", "P20"))
    (tmp_path / "rel_info.json").write_text('{"P19": "place of birth"}')
    rules = tomllib.loads(run_cli("rules", "draft", "--input", data).out)["rules"]
    assert (rules["P19"]["predicate"], rules["P20"]["predicate"]) == ("has birth place", "p20")
    (tmp_path / "rel_info.json").write_text('["P19"]')
    result = run_cli("rules", "draft", "--input", data)
    assert (result.status, "expected label names" in result.err) == (2, True)


def test_constraint_allows_each_type_of_an_entity_in_any_sentence():
    mentions = Mention(0, 3, "PER", "a"), Mention(10, 13, "ORG", "a"), Mention(20, 23, "LOC")
    documents = [
        Document("", f"Ada left. Ada came. Ely grew {index}.", mentions, (Relation(0, 2, "saw"),))
        for index in range(12)
    ]
    rule = draft_rules(collect_annotated_examples(documents))["saw"]
    assert (rule.subject_types, rule.object_types) == ({"per", "org"}, {"loc"})


def test_texts_without_entities_get_text_template():
    records = [{"text": "a", "label": "World_News"}, {"text": "b", "label": "other"}]
    rules = draft_from_records(records)
    assert (rules.negative, rules.fields) == (None, {"text"})
    assert rules.render_template("World_News") == "{text} This is about world news."


def test_cross_sentence_label_gets_rule():
    document = make_document("Ada left. Bo came.", {"Ada": "PER", "Bo": "PER"}, [(0, 1, "knows")])
    assert draft_from_records([document]).relations == ["knows"]


def test_bidirectional_relation_is_symmetric():
    records = make_labeled_records("married", "married")
    records += make_labeled_records("married", "married", subject="b", object="a")
    records += make_labeled_records("owns", text="b a")
    assert draft_from_records(records)["married"].inverse == "married"
    assert draft_from_records(make_labeled_records("owns", "owns", "owns"))["owns"].inverse is None


@pytest.mark.parametrize(
    ("label", "predicate"),
    [
        ("/", "/"),
        ("//", "//"),
        (":", ":"),
        ("_", "_"),
        ("/ :", "/ :"),
        ("/\t:", "/ :"),
        ("-:-", "-"),
        ("- - - -", "- - -"),
        ("/people/", "has people"),
        ("/(e1,e2)", "e1 e2"),
        ("(e1,e2)", "e1 e2"),
    ],
)
def test_separator_label_gets_predicate(label, predicate):
    rules = draft_from_records(make_labeled_records(label))
    assert rules.to_dict()["rules"][label]["predicate"] == predicate


def test_labels_differing_in_whitespace_get_distinct_predicates():
    rules = draft_from_records(make_labeled_records("- -", "-  -", "-\t-"))
    assert len({rules[label].phrases["predicate"] for label in rules.relations}) == 3


@pytest.mark.parametrize("label", ["", " ", "\t\n", "\u3000"])
def test_blank_label_is_rejected(label):
    with pytest.raises(LabelError, match="found no 'relation'"):
        draft_from_records(make_labeled_records("R1", label))


@given(st.lists(st.text('aB_ \t-:/(e1,2)"\\.=出', min_size=1).filter(str.strip), min_size=1))
def test_drafted_rules_round_trip_and_cover_labels(labels):
    rules = draft_from_records(make_labeled_records("R1", *labels, subject_type='an "odd" type'))
    loaded = Rules(tomllib.loads(format_rules(rules)))
    assert loaded == rules
    assert all(loaded.find_label(label.strip()) for label in labels)


@pytest.mark.parametrize("seed", range(3))
def test_type_constraints_exclude_few_unseen_examples(seed):
    generator = random.Random(seed)

    def sample_examples(count):
        """Ten labels, with long-tailed subject types and one object type."""
        labels = (f"R{generator.randrange(10)}" for _ in range(count))
        return parse_examples(
            record | {"subject_type": str(int(generator.expovariate(0.4)))}
            for record in make_labeled_records(*labels, object_type="X")
        )

    constraints, unseen = infer_type_constraints(sample_examples(150)), sample_examples(2000)
    subjects = [(e.subject.type, constraints.get((e.relation, "subject"))) for e in unseen]
    assert sum(types is not None and type_ not in types for type_, types in subjects) < 40
    assert ["X"] in [constraints.get((f"R{index}", "object")) for index in range(10)]


def test_one_uniform_role_among_varied_ones_is_not_constrained():
    records = [
        record | {"subject_type": f"S{index}", "object_type": "X" if label == "R0" else f"O{index}"}
        for label in ("R0", "R1", "R2")
        for index, record in enumerate(make_labeled_records(*[label] * 5))
    ]
    assert infer_type_constraints(parse_examples(records)) == {}


def test_search_selects_most_probable_word(encoder, capsys):
    examples = parse_examples(
        [{"text": "ada works", "label": "R1"}, {"text": "x", "label": "none"}]
    )
    directory = encoder("bert")
    capsys.readouterr()
    rules = search_label_words(draft_rules(examples, "none"), examples, directory)
    assert capsys.readouterr().err == "", "a redirected stderr gets no progress bar"
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    model = transformers.AutoModelForMaskedLM.from_pretrained(directory)
    with torch.no_grad():
        logits = model(**tokenizer("ada works This is about [MASK].", return_tensors="pt")).logits
    tokens = tokenizer.convert_ids_to_tokens(logits[0, -3].argsort(descending=True))
    assert rules.get_label_words("R1") == [next(filter(str.isalpha, tokens))]


@pytest.mark.parametrize("uses_model", [False, True])
def test_drafted_rules_train(run_cli, encoder, tmp_path, uses_model):
    labels = {"works_for": "R1", "born_in": "R2"}
    records = [
        r | {"relation": labels[r["relation"]]} for r in make_records(80) if r["relation"] in labels
    ]
    data, rules = write_jsonl(tmp_path / "train.jsonl", records), tmp_path / "rules.toml"
    argv = ["--input", data, "--output", rules, *["--model", encoder()] * uses_model]
    run_cli("rules", "draft", *argv)
    assert (Rules.load(rules)["R1"].phrases["predicate"] == ("r1",)) != uses_model
    argv = ["--rules", rules, "--train_file", data, "--test_file", data, "--learning_rate", 3e-3]
    argv += ["--max_steps", 80]
    result = run_cli(
        "train", *argv, "--model_name_or_path", encoder(), "--output_dir", tmp_path / "model"
    )
    assert "are synthesized" in result.err
    assert json.loads(result.out)["test_precision"] > 0.7


def test_draft_rejects_invalid_input(run_cli, tmp_path):
    data = write_jsonl(tmp_path / "train.jsonl", make_labeled_records("R1", "Other"))
    unlabeled = write_jsonl(tmp_path / "unlabeled.jsonl", make_labeled_records(None))
    negatives = write_jsonl(tmp_path / "negatives.jsonl", make_labeled_records("Other"))
    for argv, message in [
        (["--input", data, "--output", data], "choose another --output"),
        (["--input", data, "--negative", "Othr"], "--negative is 'Othr'"),
        (["--input", data, "--negative", "Othr"], "Did you mean 'Other'"),
        (["--input", unlabeled], "line 1: found no 'relation'"),
        (["--input", negatives], "at least one relation, found ['Other']"),
    ]:
        result = run_cli("rules", "draft", *argv)
        assert result.status == 2
        assert message in result.err
