import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr import PTRArguments, PTRTrainer
from ptr.schema.documents import Example, Mention
from ptr.storage.schemas import Augmentation
from ptr.training.arguments import apply_plan, get_explicit_arguments
from ptr.training.planning import (
    DataStatistics,
    Hardware,
    ModelProperties,
    resolve_augmentation,
    resolve_training_plan,
)
from ptr.training.recipes import RECIPES
from tests.support import make_documents, make_rules, to_pairs

DEFAULT = RECIPES["default"]
RULES = make_rules()


def resolve_plan(
    epoch_size, recipe="default", has_validation_set=False, batches_per_step=1, **explicit
):
    data = DataStatistics(Augmentation(), epoch_size, has_validation_set=has_validation_set)
    hardware = Hardware("cpu", batches_per_step)
    return resolve_training_plan(
        RECIPES[recipe], explicit, data, ModelProperties(768, 12), hardware
    )


def resolve_negatives(counts, entity_type="PER"):
    subject, object_ = Mention(0, 1, entity_type), Mention(2, 3, entity_type)
    labels = [label for label, count in counts.items() for _ in range(count)]
    pairs = [Example("0", "a b", subject, object_, label).to_pair() for label in labels]
    return resolve_augmentation(DEFAULT, pairs, RULES).synthetic_negatives


@pytest.mark.parametrize("epoch_size", [2, 19, 304, 8000, 68124])
@pytest.mark.parametrize("batch_size", [1, 16, 512])
def test_every_set_and_batch_size_gets_enough_steps_after_warmup(epoch_size, batch_size):
    plan = resolve_plan(epoch_size, per_device_train_batch_size=batch_size)
    assert plan.max_steps * (1 - plan.warmup_steps) >= 45
    assert plan.max_steps * batch_size >= 3 * epoch_size
    assert 5e-6 < plan.learning_rate < 1e-4


def test_accumulation_splits_the_default_batch():
    split, single = resolve_plan(304, batches_per_step=4), resolve_plan(304)
    assert split.per_device_train_batch_size * 4 == single.per_device_train_batch_size
    assert (split.learning_rate, split.max_steps) == (single.learning_rate, single.max_steps)


def test_paper_recipe_has_the_published_settings():
    args = PTRArguments()
    apply_plan(args, resolve_plan(68124, "paper", has_validation_set=True))
    assert (args.per_device_train_batch_size, args.num_train_epochs, args.max_steps) == (64, 5, -1)
    assert (args.learning_rate, args.soft_learning_rate, args.warmup_steps) == (3e-5, 1e-5, 500)
    assert (args.weight_decay, args.adam_epsilon, args.load_best_model_at_end) == (0.01, 1e-6, True)


def test_paper_recipe_uses_the_default_schedule_for_a_small_set():
    paper, default = resolve_plan(152, "paper"), resolve_plan(152)
    for name in ("per_device_train_batch_size", "max_steps", "warmup_steps"):
        assert getattr(paper, name) == getattr(default, name)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_explicit_value_overrides_the_recipe_even_if_it_is_the_transformers_default(recipe):
    values = {"learning_rate": 5e-5, "per_device_train_batch_size": 8, "num_train_epochs": 3.0}
    plan = resolve_plan(
        9000, recipe, **get_explicit_arguments(PTRArguments(warmup_steps=0, **values))
    )
    assert {name: getattr(plan, name) for name in values} == values
    assert (plan.warmup_steps, plan.max_steps) == (0, -1)


def test_value_set_later_is_explicit_and_the_callers_arguments_are_unchanged(model):
    args = PTRArguments()
    args.learning_rate = 1e-3
    assert PTRTrainer(model, args, make_documents(3)).plan.learning_rate == 1e-3
    assert args.max_steps == -1


def test_plan_is_frozen():
    with pytest.raises(ValueError, match="frozen"):
        resolve_plan(304).lora_rank = 1


@given(st.integers(3, 200), st.sampled_from(RULES.labels), st.sampled_from([-1, 1]))
def test_one_row_does_not_change_the_augmentation_of_a_balanced_set(count, label, change):
    counts = dict.fromkeys(RULES.labels, count)
    changed = counts | {label: count + change}
    assert resolve_negatives(counts) == resolve_negatives(changed) == "sampled"
    assert resolve_negatives(counts, None) == resolve_negatives(changed, None) == "none"


@given(st.integers(3, 200), st.sampled_from(["PER", None]))
def test_one_negative_row_does_not_turn_off_synthetic_negatives(count, entity_type):
    counts = {"works_for": count, "born_in": count}
    assert resolve_negatives(counts, entity_type) == "all"
    assert resolve_negatives(counts | {"none": 1}, entity_type) == "all"


@pytest.mark.parametrize("negative_count", [8, 50])
def test_natural_negative_fraction_gets_no_synthetic_negatives(negative_count):
    assert resolve_negatives({"born_in": 20, "none": negative_count}) == "none"


def test_documents_get_no_synthetic_negatives():
    pairs = to_pairs(make_documents(6), RULES)
    assert resolve_augmentation(DEFAULT, pairs, RULES).synthetic_negatives == "none"
