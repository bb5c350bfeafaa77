"""Pure functions from a recipe, arguments, data statistics and hardware to a `TrainingPlan`."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from ptr.modeling.encoder_adapters import list_packed_architectures
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair
from ptr.storage.schemas import Augmentation, JointPlan, PairSettings, TrainingPlan
from ptr.training.arguments import DEFAULT_WARMUP_FRACTION
from ptr.training.recipes import JointRecipe, Recipe
from ptr.utils.errors import ArgumentError

_CHECKPOINT_SCHEDULE = ("eval_strategy", "eval_steps", "save_strategy", "save_steps")
_CUSTOM_OPTIMIZATION = ("optim", "fsdp", "deepspeed", "optimizers", "optimizer_cls_and_kwargs")


@dataclass(frozen=True)
class LabelStatistics:
    total: int
    negative_count: int
    max_relation_count: int
    label_count: int

    @classmethod
    def from_labels(cls, labels: Iterable[str | None], negative: str | None) -> Self:
        counts = Counter(labels)
        relation_counts = (count for label, count in counts.items() if label != negative)
        return cls(counts.total(), counts[negative], max(relation_counts, default=0), len(counts))

    def is_balanced(self, recipe: Recipe) -> bool:
        """Whether negatives are about as frequent as the top relation, as in a k-shot draw."""
        tolerance = recipe.count_tolerance + recipe.balance_tolerance * self.max_relation_count
        is_close = abs(self.negative_count - self.max_relation_count) <= tolerance
        return is_close and min(self.negative_count, self.max_relation_count) > 0

    def has_few_negatives(self, recipe: Recipe) -> bool:
        return 0 < self.negative_count < recipe.few_negatives_fraction * self.total

    def lacks_negatives(self, recipe: Recipe) -> bool:
        tolerance = recipe.count_tolerance + recipe.negligible_negative_fraction * self.total
        return self.negative_count <= tolerance and not self.is_balanced(recipe)


@dataclass(frozen=True)
class DataStatistics:
    """Of the training set, after `augmentation`."""

    augmentation: Augmentation
    epoch_size: int
    has_implicit_negatives: bool = False
    has_validation_set: bool = False
    entity_types: Sequence[str] = ()
    """Set for a joint model, whose `epoch_size` counts contexts."""
    pair_count: int = 1
    level_count: int = 1
    keeps_corpus_tokens: bool = False
    pair_settings: PairSettings = field(default_factory=PairSettings)
    sentence_count: int | None = None
    """Set if the contexts are documents."""


@dataclass(frozen=True)
class ModelProperties:
    hidden_size: int
    layer_count: int
    supports_packing: bool = True
    can_share_context: bool = True
    shares_context: bool | None = None
    """None if the model is untrained."""


@dataclass(frozen=True)
class Hardware:
    device_type: str = "cpu"
    batches_per_step: int = 1
    """Over all devices and accumulated batches."""


def resolve_augmentation(
    recipe: Recipe, pairs: Sequence[CandidatePair], rules: Rules
) -> Augmentation:
    if not recipe.augments_data:
        return Augmentation()
    labels = LabelStatistics.from_labels((pair.label for pair in pairs), rules.negative)
    is_small = labels.total < recipe.small_set_size
    if pairs and rules.has_entity_fields and rules.negative is not None:
        # Documents imply all of their negatives, however few.
        if labels.lacks_negatives(recipe) and not any(p.is_implicit_negative for p in pairs):
            return Augmentation(inverse_pairs=True, synthetic_negatives="all")
        # Types come from tagging all of a text's entities, and most pairs of those are unrelated.
        are_typed_examples = all(all(p.types) and not p.is_from_document for p in pairs)
        is_sample = labels.is_balanced(recipe) or labels.has_few_negatives(recipe)
        if is_small and are_typed_examples and is_sample:
            return Augmentation(inverse_pairs=True, synthetic_negatives="sampled")
    return Augmentation(inverse_pairs=is_small)


def resolve_joint_augmentation(
    recipe: Recipe, pairs: Sequence[CandidatePair], rules: Rules
) -> Augmentation:
    """A list of true relations needs its negatives, also once documents are added to it."""
    of_examples = resolve_augmentation(recipe, [p for p in pairs if not p.is_from_document], rules)
    lists_relations = of_examples.synthetic_negatives == "all"
    return of_examples if lists_relations else resolve_augmentation(recipe, pairs, rules)


def resolve_training_plan(
    recipe: Recipe,
    explicit_arguments: Mapping[str, Any],
    data: DataStatistics,
    model: ModelProperties,
    hardware: Hardware,
) -> TrainingPlan:
    """Derive every setting that `explicit_arguments` leaves open."""
    shares_context = model.shares_context
    # A trained model continues with the attention pattern that it has learned.
    if shares_context is None:
        shares_context = data.has_implicit_negatives and model.can_share_context
    shares_context &= recipe.shares_context
    joint = recipe.large_joint if data.sentence_count is None else recipe.document_joint
    if (data.sentence_count or data.epoch_size) < recipe.large_context_count:
        joint = recipe.joint
    if data.entity_types:
        shares_context = True
        recipe = replace(
            recipe,
            batch_size=joint.batch_size,
            shared_context_batch_size=joint.batch_size,
            examples_per_root=joint.contexts_per_root,
            learning_rate=joint.learning_rate,
        )
    schedule = _resolve_schedule(recipe, explicit_arguments, data, hardware, shares_context)
    lora_rank, frozen_layers = _resolve_trained_parameters(
        recipe, explicit_arguments, schedule["learning_rate"], model, hardware
    )
    return TrainingPlan(
        recipe=recipe.name,
        augmentation=data.augmentation,
        epoch_size=data.epoch_size,
        use_types=recipe.use_types,
        shares_context=shares_context,
        trains_word_embeddings=recipe.trains_word_embeddings,
        uses_attention_dropout=recipe.uses_attention_dropout,
        lora_rank=lora_rank,
        frozen_layers=frozen_layers,
        runs_post_training=recipe.runs_post_training,
        joint=_resolve_joint_plan(joint, data, schedule["learning_rate"])
        if data.entity_types
        else None,
        **schedule,
    )


def compute_step_count(recipe: Recipe, epoch_size: int, batch_size: int) -> int:
    """Small sets need many epochs: the examples read grow with the square root of the set."""
    by_size = math.ceil(recipe.examples_per_root * math.sqrt(epoch_size) / batch_size)
    return max(recipe.min_steps, by_size, recipe.min_epochs * math.ceil(epoch_size / batch_size))


def _resolve_joint_plan(
    joint: JointRecipe, data: DataStatistics, learning_rate: float
) -> JointPlan:
    return JointPlan.model_validate(
        asdict(joint)
        | data.pair_settings.model_dump()
        | {
            "entity_types": data.entity_types,
            "prompt_margin": round(joint.prompt_margin_scale / math.sqrt(data.pair_count), 2),
            "level_count": data.level_count,
            "keeps_corpus_tokens": data.keeps_corpus_tokens,
            "entity_learning_rate": max(joint.entity_learning_rate, learning_rate),
            "pair_learning_rate": max(joint.pair_learning_rate, learning_rate),
        }
    )


def _resolve_schedule(
    recipe: Recipe,
    explicit: Mapping[str, Any],
    data: DataStatistics,
    hardware: Hardware,
    shares_context: bool,
) -> dict[str, Any]:
    batch_size = recipe.shared_context_batch_size if shares_context else recipe.batch_size
    epochs = None
    if data.epoch_size >= recipe.small_set_size:
        batch_size, epochs = recipe.large_set_batch_size or batch_size, recipe.large_set_epochs
    device_batch_size = max(1, batch_size // hardware.batches_per_step)
    device_batch_size = explicit.get("per_device_train_batch_size", device_batch_size)
    batch_size = device_batch_size * hardware.batches_per_step

    epochs = explicit.get("num_train_epochs", epochs)
    max_steps = -1 if epochs else compute_step_count(recipe, data.epoch_size, batch_size)
    max_steps, epochs = explicit.get("max_steps", max_steps), epochs or recipe.min_epochs
    steps = max_steps if max_steps > 0 else epochs * math.ceil(data.epoch_size / batch_size)

    rate = recipe.learning_rate
    if recipe.max_learning_rate_scale:
        # Adam's updates are noisier for smaller batches. The square root keeps the noise level.
        rate *= min(math.sqrt(batch_size / recipe.batch_size), recipe.max_learning_rate_scale)
    rate = explicit.get("learning_rate", rate)
    soft_rate = recipe.soft_learning_rate or recipe.soft_learning_rate_scale * rate
    warmup = DEFAULT_WARMUP_FRACTION
    if recipe.max_warmup_steps and steps * warmup > recipe.max_warmup_steps:
        warmup = recipe.max_warmup_steps
    selects_model = data.has_validation_set and explicit.keys().isdisjoint(_CHECKPOINT_SCHEDULE)
    count = recipe.model_selection_count if selects_model else 0
    return {
        "per_device_train_batch_size": device_batch_size,
        "max_steps": max_steps,
        "num_train_epochs": epochs,
        "learning_rate": rate,
        "soft_learning_rate": explicit.get("soft_learning_rate", soft_rate),
        "warmup_steps": explicit.get("warmup_steps", warmup),
        "model_selection_steps": math.ceil(steps / count) if count else None,
    }


def _resolve_trained_parameters(
    recipe: Recipe,
    explicit: Mapping[str, Any],
    learning_rate: float,
    model: ModelProperties,
    hardware: Hardware,
) -> tuple[int, int]:
    """Return the LoRA rank and the number of frozen layers."""
    # LoRA's updates are scaled for AdamW, at the rates that fine-tune a pretrained encoder.
    suits_lora = (
        recipe.lora_rank > 0
        and model.supports_packing
        and hardware.device_type == "cpu"
        and explicit.keys().isdisjoint(_CUSTOM_OPTIMIZATION)
        and learning_rate <= recipe.max_lora_learning_rate
        and recipe.min_hidden_size <= model.hidden_size <= recipe.max_lora_hidden_size
    )
    rank = explicit.get("lora_rank", recipe.lora_rank if suits_lora else 0)
    frozen = int(recipe.frozen_layer_fraction * model.layer_count) if suits_lora and rank else 0
    frozen = explicit.get("frozen_layers", frozen)
    if (rank or frozen) and not model.supports_packing:
        raise ArgumentError(
            "`lora_rank` and `frozen_layers` need one of these architectures: "
            f"{', '.join(list_packed_architectures())}. Leave them out."
        )
    if frozen and frozen >= model.layer_count:
        raise ArgumentError(
            f"`frozen_layers` must be below the encoder's {model.layer_count} layers, "
            f"found {frozen}."
        )
    return rank, frozen
