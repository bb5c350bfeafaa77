"""Preparing a run of `PTRTrainer`: from raw data to a plan, a configured model and a dataset."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from transformers import TrainingArguments

from ptr.data.formats.records import RawRecords, parse_texts, to_input_records
from ptr.data.pairing import lists_all_pairs
from ptr.data.term_lists import RawTerms
from ptr.data.validation import check_template_fields
from ptr.inference.extractor import Inputs
from ptr.modeling import PTRModel
from ptr.schema.documents import Document
from ptr.storage.schemas import Augmentation, JointSettings, PairSettings, TrainingPlan
from ptr.tokenization.prompt_encoder import can_share_context
from ptr.training.arguments import (
    apply_plan,
    count_batches_per_step,
    get_data_seed,
    get_explicit_arguments,
    get_runtime_config,
)
from ptr.training.context_dataset import ContextDataset
from ptr.training.context_set import ContextSet, build_context_set
from ptr.training.dataset import TrainingDataset, load_pairs
from ptr.training.distillation import PseudoLabels, generate_pseudo_labels, load_teacher
from ptr.training.optimizations import configure_model
from ptr.training.pair_settings import log_multi_label_pairs, resolve_context, resolve_multi_label
from ptr.training.planning import (
    DataStatistics,
    Hardware,
    ModelProperties,
    resolve_augmentation,
    resolve_joint_augmentation,
    resolve_training_plan,
)
from ptr.training.recipes import Recipe
from ptr.training.resumption import is_joint_run, load_resumed_settings
from ptr.training.training_set import TrainingSet, build_training_set, log_label_warnings
from ptr.utils.errors import ArgumentError


class RunPlanner:
    """Holds what a plan depends on, because a resumed run must be planned again."""

    def __init__(
        self,
        model: PTRModel,
        recipe: Recipe,
        has_validation_set: bool,
        trainer_keywords: Iterable[str],
    ) -> None:
        self._model, self._recipe = model, recipe
        self._has_validation_set = has_validation_set
        self._trainer_keywords: dict[str, Any] = dict.fromkeys(trainer_keywords)
        config, supports_packing = model.config.encoder, model.adapter.supports_packing
        self._properties = ModelProperties(
            config.hidden_size,
            config.num_hidden_layers if supports_packing else 0,
            supports_packing,
            supports_packing and can_share_context(model.rules),
            model.config.shares_context,
        )
        self._joint_settings = model.joint_settings if model.config.joint else None
        self._prepared: tuple[object, Any, Any] = None, None, None

    def load_data(
        self,
        labeled: RawRecords | None,
        unlabeled: Inputs | None,
        teacher: PTRModel | str | Path | None,
        args: TrainingArguments,
        entities: RawTerms | None = None,
    ) -> None:
        """Validate the labeled data, and let `teacher` label the unlabeled data."""
        model, rules = self._model, self._model.rules
        self._records = records = [] if labeled is None else to_input_records(labeled)
        scorer = None if teacher is None else load_teacher(teacher, rules, get_runtime_config(args))
        previous = scorer.pair_settings if scorer and not records else model.pair_settings
        context, multi_label = getattr(args, "context", None), getattr(args, "multi_label", None)
        self._settings = PairSettings()
        if self._can_be_joint():
            self._settings = resolve_context(records, rules, context, previous)
        distance = self._settings.max_distance
        self._pairs = load_pairs(records, rules, distance) if records or not scorer else []
        check_template_fields(self._pairs, rules)
        self._pseudo_labels = PseudoLabels()
        if scorer:
            if unlabeled is not None:
                records = list(parse_texts(unlabeled, raw_text=rules.has_entity_fields))
            self._pseudo_labels = generate_pseudo_labels(
                scorer, records, rules, bool(distance), entities
            )
        resolve = resolve_joint_augmentation if self._can_be_joint() else resolve_augmentation
        self._augmentation = resolve(self._recipe, self._pairs, rules)
        if self._selects_joint_model():
            choice = resolve_multi_label(self._pairs, rules, multi_label, previous.is_multi_label)
            self._settings = self._settings.model_copy(update={"is_multi_label": choice})
        elif context == "document" or multi_label:
            raise ArgumentError(
                f"`{'multi_label' if multi_label else 'context'}` needs a model with a pair head, "
                "and this run has none. Train a new model on documents with the default recipe, "
                "or leave it out."
            )
        if not self._settings.is_multi_label:
            log_multi_label_pairs(self._pairs)
        log_label_warnings(self._pairs, self._pseudo_labels, rules)
        all_records = chain(self._records, self._pseudo_labels.records)
        model.entity_vocabulary = model.entity_vocabulary.add_types(all_records)

    def prepare_run(
        self, args: TrainingArguments, checkpoint: Path | None = None
    ) -> tuple[TrainingPlan, TrainingDataset | ContextDataset]:
        """Resolve the plan, and apply it to `args` and to the model."""
        model, recipe, rules = self._model, self._recipe, self._model.rules
        if checkpoint and self._settings.max_distance and not is_joint_run(checkpoint):
            self._settings, self._pairs = PairSettings(), load_pairs(self._records, rules)
        pairs = self._pairs
        explicit = get_explicit_arguments(args) | self._trainer_keywords
        augmentation, is_joint = self._augmentation, self._selects_joint_model()
        if checkpoint:
            frozen_layers = explicit.get("frozen_layers", 0)
            resumed = load_resumed_settings(checkpoint, recipe, pairs, rules, frozen_layers)
            augmentation, is_joint = resumed.augmentation, resumed.is_joint and is_joint
            explicit |= {"lora_rank": resumed.lora_rank, "frozen_layers": resumed.frozen_layers}
        key, data, dataset = self._prepared
        if key != (key := (augmentation, is_joint, get_data_seed(args))):
            inputs = pairs, self._pseudo_labels, rules, recipe, augmentation
            data = (
                build_context_set(self._records, *inputs, self._settings)
                if is_joint
                else build_training_set(*inputs)
            )
            dataset = None
        statistics = self._compute_statistics(data, augmentation)
        hardware = Hardware(args.device.type, count_batches_per_step(args))
        plan = resolve_training_plan(recipe, explicit, statistics, self._properties, hardware)
        apply_plan(args, plan)
        configure_model(model, plan, args.seed)
        is_new = self._properties.shares_context is None
        if plan.joint or lists_all_pairs(data.pairs):
            model.config.scores_all_pairs = True
        elif is_new:
            model.config.scores_all_pairs = False
        if dataset is None and plan.joint:
            encoder = model.create_context_encoder()
            dataset = ContextDataset(data, pairs, encoder, plan.joint, get_data_seed(args))
        elif dataset is None:
            dataset = TrainingDataset(data, model, len(pairs))
        self._prepared = key, data, dataset
        return plan, dataset

    def _can_be_joint(self) -> bool:
        """A trained model keeps the heads that it has, or has not."""
        if not (self._recipe.shares_context and self._properties.can_share_context):
            return False
        if self._properties.shares_context is not None:
            return self._joint_settings is not None
        return self._model.rules.negative is not None

    def _selects_joint_model(self) -> bool:
        """A new model gets the heads if its data shows whole texts."""
        records = chain(self._records, self._pseudo_labels.records)
        has_documents = any(isinstance(record, Document) for record in records)
        shows_texts = has_documents or self._augmentation.synthetic_negatives == "all"
        return self._can_be_joint() and (shows_texts or self._joint_settings is not None)

    def _compute_statistics(
        self, data: TrainingSet | ContextSet, augmentation: Augmentation
    ) -> DataStatistics:
        statistics = DataStatistics(augmentation, data.epoch_size, True, self._has_validation_set)
        if isinstance(data, TrainingSet):
            has_implicit_negatives = any(pair.is_implicit_negative for pair in data.pairs)
            return replace(statistics, has_implicit_negatives=has_implicit_negatives)
        # A trained head keeps its types, in their order.
        trained = self._joint_settings or JointSettings(entity_types=[])
        known = {type_.casefold() for type_ in trained.entity_types}
        added = sorted(each for each in data.list_entity_types() if each.casefold() not in known)
        return replace(
            statistics,
            entity_types=trained.entity_types + added,
            pair_count=max(1, sum(len(context.pairs) for context in data.contexts)),
            level_count=max(trained.level_count, data.count_levels()),
            pair_settings=self._settings,
            sentence_count=data.count_sentences() if self._settings.max_distance else None,
            keeps_corpus_tokens=data.has_only_spaced_mentions(),
        )
