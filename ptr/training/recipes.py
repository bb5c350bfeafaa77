"""Recipes: the constants from which `resolve_training_plan` derives a run's settings."""

from dataclasses import dataclass, replace

from ptr.backends.runtime import MIN_INT8_HIDDEN_SIZE
from ptr.utils.errors import ArgumentError, suggest_closest_name


@dataclass(frozen=True, kw_only=True)
class JointRecipe:
    """For a model with an entity head and a pair head. The defaults suit a small set."""

    batch_size: int = 4
    contexts_per_root: int = 90
    """As `examples_per_root`. The schedule counts contexts, not pairs."""
    learning_rate: float = 3e-5
    entity_learning_rate: float = 1e-4
    pair_learning_rate: float = 7e-4
    """The heads get these two, or the encoder's rate if that is higher."""
    swap_probability: float = 0.3
    prompt_count: int = 4
    prompt_probability: float = 1
    prompt_loss_weight: float = 0.1
    """At full weight, the prompt's loss would make the entity head worse."""
    prompt_margin_scale: float = 28
    """The margin is this over the root of the pair count: the pair head gets better with more."""
    refit_epochs: int = 0
    refit_learning_rate: float = 3e-4
    temperature: float = 2.8
    negative_shift: float = -1.5


_SMALL_JOINT_RECIPE = JointRecipe()
# The prompt gains nothing here, and is trained only enough for explanations.
_LARGE_JOINT_RECIPE = JointRecipe(
    batch_size=8,
    contexts_per_root=120,
    learning_rate=5e-5,
    swap_probability=0.15,
    prompt_probability=0.1,
    prompt_margin_scale=0,
    refit_epochs=4,
    temperature=3,
    negative_shift=-0.7,
)
_DOCUMENT_JOINT_RECIPE = replace(
    _LARGE_JOINT_RECIPE,
    batch_size=2,
    contexts_per_root=80,
    learning_rate=7e-5,
    swap_probability=0,
    prompt_probability=0.25,
    refit_epochs=12,
    refit_learning_rate=1e-3,
    negative_shift=-1.5,
)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults are those of the "default" recipe. Explicit training arguments override them."""

    name: str = "default"
    small_set_size: int = 5000
    """A training set with fewer examples is small."""

    # The schedule. Batch sizes are global: over all devices and accumulated batches.
    batch_size: int = 16
    shared_context_batch_size: int = 32
    """A context's pairs stay together, so a smaller batch would often have only one context."""
    large_set_batch_size: int | None = None
    large_set_epochs: int | None = None
    """These two replace the rest of the schedule for a set that is not small."""
    min_epochs: int = 3
    min_steps: int = 50
    examples_per_root: int = 180
    """A run reads at least this many examples, times the square root of the set's size."""
    learning_rate: float = 3e-5
    max_learning_rate_scale: float | None = 2
    """The rate grows with the root of the batch size, up to this factor. None keeps it fixed."""
    soft_learning_rate: float | None = None
    """None is `soft_learning_rate_scale` times the learning rate."""
    soft_learning_rate_scale: float = 10
    max_warmup_steps: int | None = None
    model_selection_count: int = 0
    """The number of evaluations that select the best checkpoint. 0 keeps the last weights."""

    # The training set.
    augments_data: bool = True
    """Whether to add inverse pairs and synthetic negatives, and to sample implicit negatives."""
    count_tolerance: int = 1
    balance_tolerance: float = 0.1
    """A set is balanced if its negative count is within `count_tolerance`, plus this fraction, of
    the count of its most frequent relation."""
    negligible_negative_fraction: float = 0.02
    """Up to this fraction plus `count_tolerance`, an unbalanced set lacks negatives."""
    few_negatives_fraction: float = 0.1
    """Below this fraction, negatives are assumed to be rarer than in the model's inputs."""
    negatives_per_annotated_pair: float = 2
    min_negative_probability: float = 0.2
    """Fewer negatives inflate the relations' scores. A little of that helps F1."""
    excluded_pair_probability: float = 0.05
    """Pairs that the types exclude teach the model to predict where types are absent."""
    noisy_negatives_per_annotated_pair: float = 0.25
    pseudo_label_weight: float = 1 / 3
    """What a pseudo-labeled pair counts for in the schedule."""
    min_labeled_fraction: float = 0.2
    """Of an epoch that also has pseudo-labeled pairs."""

    # The model.
    use_types: bool = True
    shares_context: bool = True
    trains_word_embeddings: bool = False
    uses_attention_dropout: bool = False
    """On a CPU, it rules out the fused attention kernel."""
    lora_rank: int = 32
    """Used on a CPU only: at these batch sizes, a GPU gains little."""
    frozen_layer_fraction: float = 0.25
    max_lora_learning_rate: float = 1e-4
    min_hidden_size: int = MIN_INT8_HIDDEN_SIZE
    """A smaller encoder gets no LoRA and no int8."""
    max_lora_hidden_size: int = 768
    """LoRA has not been shown to keep the F1 of a larger encoder."""

    # A joint model.
    joint: JointRecipe = _SMALL_JOINT_RECIPE
    large_joint: JointRecipe = _LARGE_JOINT_RECIPE
    document_joint: JointRecipe = _DOCUMENT_JOINT_RECIPE
    large_context_count: int = 400
    """A set with at least this many sentences gets `large_joint` or `document_joint`."""

    # After training.
    runs_post_training: bool = True
    """Calibration and the int8 check."""
    max_int8_error: float = 0.05
    """Relative to the standard deviation of the label logits."""


RECIPES = {
    "default": Recipe(),
    "paper": Recipe(
        name="paper",
        large_set_batch_size=64,
        large_set_epochs=5,
        max_learning_rate_scale=None,
        soft_learning_rate=1e-5,
        max_warmup_steps=500,
        model_selection_count=5,
        augments_data=False,
        use_types=False,
        shares_context=False,
        trains_word_embeddings=True,
        uses_attention_dropout=True,
        lora_rank=0,
        runs_post_training=False,
    ),
}


def get_recipe(name: str) -> Recipe:
    if not isinstance(name, str):
        raise ArgumentError("`recipe` must be a name here. Give a Recipe to PTRTrainer instead.")
    if name not in RECIPES:
        raise ArgumentError(f"unknown `recipe` {name!r}. {suggest_closest_name(name, RECIPES)}")
    return RECIPES[name]
