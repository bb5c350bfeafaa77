"""Encoded pairs for the Trainer's data loaders."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset

from ptr.data.formats.records import RawRecords, to_input_records
from ptr.data.pairing import generate_pairs, log_unknown_labels, log_unpaired_relations
from ptr.data.validation import check_template_fields, prepare_evaluation_records, resolve_labels
from ptr.evaluation.alignment import AlignedPrediction, align_predictions
from ptr.inference.decoding import decode_scores
from ptr.modeling import PTRModel
from ptr.rules import Rules
from ptr.schema.documents import CandidatePair, InputRecord
from ptr.schema.predictions import PairScores, Prediction
from ptr.tokenization.prompt_encoder import EncodedPair
from ptr.training.sampler import PADDING_INDEX
from ptr.training.training_set import TrainingSet
from ptr.utils.diagnostics import Diagnostics
from ptr.utils.errors import RecordError

IGNORED_LABEL = -100
"""The Trainer leaves this label out when it counts the examples of a step."""


class Instance(NamedTuple):
    pair: CandidatePair
    encoded: EncodedPair
    target: np.ndarray | None = None
    """A teacher's probability of each label."""


class RelationDataset(Dataset[Instance | None]):
    """An item is an `Instance`, or None for the sampler's `PADDING_INDEX`."""

    instances: Sequence[Instance]
    truncated_count = 0

    def __init__(self, pairs: list[CandidatePair], model: PTRModel) -> None:
        self.pairs, self._collate_pairs = pairs, model.collate
        self.is_labeled = all(pair.labels for pair in pairs)
        self.label_ids = {label: id_ for id_, label in enumerate(model.rules.labels)}

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Instance | None:
        return None if index == PADDING_INDEX else self.instances[index]

    @cached_property
    def _has_targets(self) -> bool:
        return any(instance.target is not None for instance in self.instances)

    @property
    def encoded_pairs(self) -> list[EncodedPair]:
        return [instance.encoded for instance in self.instances]

    def collate(self, items: Iterable[Instance | None]) -> dict[str, torch.Tensor]:
        """Return the model's inputs with `labels`, and with `targets` if there is a teacher."""
        instances = list(filter(None, items))
        # A rank without examples must still join the backward pass, so it runs an ignored one.
        batch = self._collate_pairs([each.encoded for each in instances or self.instances[:1]])
        if self.is_labeled:
            label_ids = [self.label_ids[each.pair.labels[0]] for each in instances]
            batch["labels"] = torch.tensor(label_ids or [IGNORED_LABEL])
        if self._has_targets:
            batch["targets"] = torch.eye(len(self.label_ids))[batch["labels"].clamp(min=0)]
            for index, instance in enumerate(instances):
                if instance.target is not None:
                    batch["targets"][index] = torch.from_numpy(instance.target)
        return batch


class TrainingDataset(RelationDataset):
    def __init__(self, training_set: TrainingSet, model: PTRModel, original_count: int) -> None:
        """Only the first `original_count` pairs, which the user gave, are counted in warnings."""
        pairs, order, encoder = (
            training_set.pairs,
            training_set.order,
            model.create_prompt_encoder(),
        )
        with Diagnostics() as diagnostics:
            encoded = encoder.encode(pairs[:original_count], diagnostics)
        encoded += encoder.encode(pairs[original_count:])
        instances = list(map(Instance, pairs, encoded, training_set.targets, strict=True))
        super().__init__([pairs[index] for index in order], model)
        self.instances = [instances[index] for index in order]
        self.truncated_count = diagnostics.truncated_count
        self.original_pairs = pairs[:original_count]
        self.sampling_probabilities = training_set.sampling_probabilities[order]
        keys = [p.context.text for p in self.pairs] if encoder.shares_context else range(len(self))
        ids: dict[object, int] = {}
        self.group_ids = [ids.setdefault(key, len(ids)) for key in keys]
        """The pairs of one group are cheaper to train on in one step."""


class EvaluationDataset(RelationDataset):
    def __init__(self, rows: RawRecords, model: PTRModel, allow_unlabeled: bool = False) -> None:
        self.rules, self._encoder = model.rules, model.create_prompt_encoder()
        self.records = prepare_evaluation_records(to_input_records(rows), self.rules)
        self._settings = settings = model.pair_settings
        pairs = load_pairs(self.records, self.rules, settings.max_distance, allow_unlabeled)
        super().__init__(pairs, model)
        if model.config.joint:
            # It is evaluated by context, so prompts are encoded only if a data loader is read.
            check_template_fields(self.pairs, self.rules)
            model.create_context_encoder().check_mentions_fit(self.pairs)
        else:
            self.instances = self._encode_pairs()

    @cached_property
    def instances(self) -> Sequence[Instance]:  # type: ignore[override]
        return self._encode_pairs()

    def _encode_pairs(self) -> list[Instance]:
        with Diagnostics() as diagnostics:
            encoded = self._encoder.encode(self.pairs, diagnostics)
        self.truncated_count = diagnostics.truncated_count
        return list(map(Instance, self.pairs, encoded, strict=True))

    def refresh(self, model: PTRModel) -> EvaluationDataset:
        """Encode again if the settings of `model` changed, as they may when a run is resumed."""
        is_current = self._encoder == model.create_prompt_encoder()
        is_current &= self._settings == model.pair_settings
        return self if is_current else EvaluationDataset(self.records, model, allow_unlabeled=True)

    def decode_logits(self, logits: np.ndarray) -> list[Prediction]:
        return decode_scores(PairScores(logits, (), self._settings.is_multi_label), self.rules)

    def align_logits(self, logits: np.ndarray) -> list[AlignedPrediction]:
        return align_predictions(self.records, self.pairs, self.decode_logits(logits), self.rules)


def load_pairs(
    records: Sequence[InputRecord],
    rules: Rules,
    max_distance: int | None = None,
    allow_unlabeled: bool = False,
) -> list[CandidatePair]:
    """Generate the pairs of `records`, and validate their labels."""
    pairs = resolve_labels(generate_pairs(records, rules, max_distance), rules, allow_unlabeled)
    if not pairs:
        raise RecordError("expected an example, or a sentence with two entities; found none.")
    log_unpaired_relations(records, pairs, max_distance)
    log_unknown_labels(records)
    return pairs
