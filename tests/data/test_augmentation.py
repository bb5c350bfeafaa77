from ptr.data.augmentation import generate_inverse_pairs
from tests.support import make_records, make_rules, to_pairs

EXAMPLE = {"text": "ada works at x", "subject": "ada", "object": "x", "relation": "works_for"}
SWAPPED = EXAMPLE | {"subject": "x", "object": "ada"}


def test_only_rules_with_inverse_give_inverse_pairs(rules):
    inverses = generate_inverse_pairs(to_pairs(make_records(4)), rules)
    assert [
        (fields["subject"], pair.label, fields["object"])
        for pair in inverses
        for fields in [pair.get_template_fields()]
    ] == [
        ("x0", "employs", "ada"),
        ("x1", "works_for", "bo"),
    ]


def test_annotated_label_overrides_inverse(rules):
    assert generate_inverse_pairs(to_pairs([EXAMPLE, SWAPPED | {"relation": "none"}]), rules) == []


def test_inverse_that_violates_types_or_template_is_omitted(rules):
    assert generate_inverse_pairs(to_pairs([EXAMPLE | {"subject_type": "ORG"}]), rules) == []
    sub_prompts = "[subject] [predicate] [object]"
    for template in ("{text} " + sub_prompts, "{text} {subject_type} " + sub_prompts):
        pairs = to_pairs([EXAMPLE | {"subject_type": "PER"}])
        assert generate_inverse_pairs(pairs, make_rules(template=template)) == []


def test_inverse_with_identical_prompt_is_omitted(rules):
    same_names = EXAMPLE | {"text": "ada works at ada", "object": "ada"}
    assert generate_inverse_pairs(to_pairs([same_names]), rules) == []
