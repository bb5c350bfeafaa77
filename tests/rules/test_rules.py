import json
import pickle
import subprocess
import sys
import tomllib

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from ptr import InputError, Rules
from tests.support import ROOT, RULES_TOML, get_shared_data, make_rules


def load_rules(tmp_path, text, name="custom.toml"):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return Rules.load(tmp_path / name)


def test_short_phrase_is_padded(rules):
    assert rules.get_label_words("employs") == ["firm", "employs", "", "", "person"]
    assert rules.mask_words[0] == ["firm", "person", "thing"]
    assert rules.mask_words[3] == ["", "in", "to"]


def test_rule_renders_as_sentence(rules):
    assert rules.render_template("employs") == "{text} the firm {subject} employs person {object}."


def test_type_constraints_ignore_case_and_missing_types(rules):
    assert rules["works_for"].allows_types("per", "anything")
    assert rules["works_for"].allows_types(None, None)
    assert not rules["works_for"].allows_types("ORG", None)


def test_na_resolves_to_negative_unless_defined(tmp_path, rules):
    assert rules.resolve_label("NA") == "none"
    assert load_rules(tmp_path, RULES_TOML.replace("born_in", "NA")).resolve_label("NA") == "NA"


def test_label_lookup_ignores_case_unless_ambiguous(tmp_path, rules):
    assert rules.resolve_label("BORN_IN") == "born_in"
    with pytest.raises(InputError, match="no rule has"):
        load_rules(tmp_path, RULES_TOML.replace("born_in", "NONE")).resolve_label("None")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('object = "town"', 'objet = "town"', "rule 'born_in': unknown key 'objet'.*'object'"),
        ('object = "town"', "", "rule 'born_in': 'object' is missing"),
        ('object = "town"', "object = 3", "rule 'born_in': 'object' must be a non-empty string"),
        (
            '"was born in"\nobject = "town"',
            '"works  for"\nobject = "firm"',
            "'works_for' and 'born",
        ),
        ('["PER"]', '"PER"', "rule 'works_for'.*must be a list"),
        ('inverse = "employs"', 'inverse = "employ"', "rule 'works_for'.*Did you mean 'employs'"),
        ('inverse = "employs"', 'inverse = "born_in"', "Inverses must be mutual"),
        ('negative = "none"', 'negative = "nil"', "'nil' has no rule"),
        ('negative = "none"', 'negative = "employs"', "must allow every pair"),
        ('negative = "none"', 'negativ = "none"', "unknown key 'negativ'"),
        ("[predicate]", "[group]", "reserved"),
        ('object = "town"', 'object = " "', "'object' must be a non-empty string"),
        ('group = "job"', 'hypothesis = ["a"]', "'hypothesis' must be a non-empty string"),
        ("[rules.works_for]", "[rules]", "rule 'subject': expected a table.*above"),
        ('negative = "none"', "extends = 1", "'extends' must be a non-empty string"),
        ("template =", "# template =", "'template' is missing"),
        ("[rules.born_in]", "[rules.per:born_in]", "not valid TOML.*line"),
    ],
)
def test_error_names_file_and_rule(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"custom.toml.*{message}"):
        load_rules(tmp_path, RULES_TOML.replace(old, new))


def test_extends_overrides_keys_and_adds_rules(tmp_path):
    load_rules(tmp_path, RULES_TOML, "base.toml")
    rules = load_rules(
        tmp_path,
        """extends = "base.toml"
        [rules]
        employs = { predicate = "pays" }
        owns = { subject = "person", predicate = "owns", object = "firm" }""",
    )
    assert rules.labels == ["works_for", "none", "employs", "born_in", "owns"]
    assert rules.get_label_words("employs") == ["firm", "pays", "", "", "person"]
    assert rules["employs"].object_types == {"per"}
    assert rules.negative == "none"


def test_extends_cycle_is_rejected(tmp_path):
    with pytest.raises(InputError, match="forms a cycle"):
        load_rules(tmp_path, 'extends = "custom.toml"')


def test_to_dict_preserves_values_and_key_order(rules):
    assert json.dumps(rules.to_dict()) == json.dumps(tomllib.loads(RULES_TOML))


def test_rules_can_be_pickled(rules):
    assert pickle.loads(pickle.dumps(rules)) == rules


@pytest.mark.parametrize("name", ["hypothesis", "model_config", "_private", "two words"])
def test_any_unreserved_sub_prompt_name_is_valid(name):
    rules = Rules({"template": f"{{text}} [{name}]", "rules": {"a": {name: "x"}, "b": {name: "y"}}})
    assert rules.mask_words == [["x", "y"]]


@pytest.mark.slow
def test_rules_and_registry_import_no_slow_library():
    code = "import sys, ptr.rules, ptr.data.formats.registry; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert {"pydantic", "numpy", "pandas", "datasets", "torch"}.isdisjoint(modules)


def test_bom_and_crlf_are_accepted(tmp_path, rules):
    assert load_rules(tmp_path, "\ufeff" + RULES_TOML.replace("\n", "\r\n")) == rules


def test_rules_with_another_template_differ(rules):
    assert rules != make_rules(template="{text} [subject] [predicate] [object]")


@pytest.mark.parametrize(
    ("name", "label_count", "mask_count"),
    [
        ("tacred", 42, 5),
        ("tacrev", 42, 5),
        ("retacred", 40, 5),
        ("semeval", 19, 5),
        ("trec", 50, 2),
    ],
)
def test_builtin_rule_sizes(name, label_count, mask_count):
    rules = Rules.load(name)
    assert (len(rules.labels), len(rules.mask_words)) == (label_count, mask_count)


def test_tacred_rules_allow_corpus_types():
    labels_by_types = json.loads(get_shared_data("tacred/type_constraint.json").read_text())
    rules = Rules.load("tacred")
    for types, labels in labels_by_types.items():
        allowed = {label for label in rules.labels if rules[label].allows_types(*types.split("|"))}
        # The corpus has no state of birth with the type LOCATION, although one is valid.
        assert allowed - {*labels} <= {"no_relation", "per:stateorprovince_of_birth"}, types
        assert allowed >= {*labels}, types


def test_retacred_rules_have_the_published_labels():
    published = json.loads(get_shared_data("tacred/retacred_train_id2label.json").read_text())
    assert set(Rules.load("retacred").labels) == set(published.values())


_WORDS = st.sampled_from(
    ["a", "b c", "", "none", "{text} [a]", "{text}{subject} [a] [b]", "[", "{object}"]
)
_VALUES = _WORDS | st.lists(_WORDS | st.integers(), max_size=2) | st.booleans()
_KEYS = st.sampled_from(["a", "b", "inverse", "group", "subject_types", "hypothesis"])


@settings(max_examples=300)
@given(
    st.sampled_from(["{text} [a]", "{text} {subject} [a] {object}"]) | _VALUES,
    st.dictionaries(
        _WORDS,
        st.fixed_dictionaries({"a": _WORDS}) | st.dictionaries(_KEYS, _VALUES),
        min_size=2,
        max_size=3,
    ),
)
def test_any_table_is_rejected_or_round_trips(template, entries):
    try:
        rules = Rules({"template": template, "rules": entries})
    except InputError:
        return
    assert Rules(tomllib.loads(tomli_w.dumps(rules.to_dict()))) == rules
    assert len({tuple(rules.get_label_words(label)) for label in rules.labels}) == len(entries)
