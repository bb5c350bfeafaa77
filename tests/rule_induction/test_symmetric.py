import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr import Rules
from ptr.rule_induction.draft import draft_rules
from ptr.schema.documents import Example, Mention
from tests.support import get_shared_data, write_jsonl


def make_examples(label, type_pairs):
    return [
        Example(str(index), f"a b {index}", Mention(0, 1, first), Mention(2, 3, second), label)
        for index, (first, second) in enumerate(type_pairs)
    ]


def write_examples(directory, *labels):
    examples = [each for label in labels for each in make_examples(label, [("A", "B")])]
    return write_jsonl(directory / "in.jsonl", [each.to_record() for each in examples])


def test_only_symmetric_label_allows_both_orders():
    examples = make_examples("Near", [("A", "B")] * 30) + make_examples("in", [("A", "B")] * 30)
    rules = draft_rules(examples, symmetric=["NEAR"])
    assert (rules["Near"].inverse, rules["in"].inverse) == ("Near", None)
    assert rules["Near"].subject_types == rules["Near"].object_types == {"a", "b"}
    assert not rules["in"].allows_types("B", "A")


@given(st.lists(st.tuples(*[st.sampled_from(["A", "B", "C", None])] * 2), min_size=1, max_size=4))
def test_both_roles_have_the_same_types(type_pairs):
    rule = draft_rules(make_examples("near", type_pairs * 15), symmetric=["near"])["near"]
    assert rule.subject_types == rule.object_types
    assert all(rule.allows_types(*pair) for pair in type_pairs)


def test_inferred_inverse_is_dropped(run_cli, tmp_path):
    path = write_examples(tmp_path, "X(e1,e2)", "X(e2,e1)", "Y")
    result = run_cli("rules", "draft", "--input", path, "--symmetric", "x(e1,e2), y,")
    rules = Rules(tomllib.loads(result.out))
    assert [rules[label].inverse for label in rules.relations] == ["X(e1,e2)", None, "Y"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("neer", "Did you mean 'near'?"), ("OTHER", "the negative label. Expected one of: near.")],
)
def test_invalid_label_is_rejected(run_cli, tmp_path, name, message):
    path = write_examples(tmp_path, "near", "Other")
    result = run_cli("rules", "draft", "--input", path, "--symmetric", name)
    assert result.status == 2
    assert f"--symmetric lists {name!r}" in result.err
    assert message in result.err


def test_texts_without_entities_are_rejected(run_cli, tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", [{"text": "a", "label": name} for name in "xy"])
    result = run_cli("rules", "draft", "--input", path, "--symmetric", "x")
    assert result.status == 2
    assert "a subject and an object" in result.err


def test_scierc_is_drafted(run_cli):
    path = get_shared_data("scierc/dev.json")
    result = run_cli("rules", "draft", "--input", path, "--symmetric", "COMPARE,CONJUNCTION")
    rules = Rules(tomllib.loads(result.out))
    assert [each for each in rules.labels if rules[each].inverse] == ["COMPARE", "CONJUNCTION"]
