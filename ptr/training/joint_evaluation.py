"""Evaluating a joint model: with given entities, and from raw text."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import nn
from transformers.trainer_utils import EvalLoopOutput, EvalPrediction

from ptr.evaluation.end_to_end import compute_end_to_end_metrics
from ptr.inference.extractor import RelationExtractor
from ptr.inference.pair_scorer import PairScorer
from ptr.schema.documents import Document
from ptr.training.dataset import EvaluationDataset


def evaluate_joint_model(
    scorer: PairScorer,
    dataset: EvaluationDataset,
    compute_metrics: Callable[[EvalPrediction], dict[str, Any]] | None,
) -> EvalLoopOutput:
    """Score the pairs as `predict` does. The metrics have no prefix, and no given-entity F1."""
    with scorer.backend.runtime.start_call("input") as diagnostics:
        logits = scorer.score(dataset.pairs, diagnostics).logits
    dataset.truncated_count = diagnostics.truncated_count
    if not dataset.is_labeled:
        return EvalLoopOutput(logits, None, {}, len(logits))
    labels = torch.tensor([dataset.label_ids[pair.labels[0]] for pair in dataset.pairs])
    losses = nn.functional.cross_entropy(torch.from_numpy(logits), labels, reduction="none")
    # The entity types may exclude a gold label.
    metrics = {"loss": losses.nan_to_num(posinf=0).mean().item()}
    if compute_metrics:
        metrics |= compute_metrics(EvalPrediction(logits, labels.numpy()))
    # An example shows only two of its text's entities.
    elif documents := [each for each in dataset.records if isinstance(each, Document)]:
        texts = [replace(document, mentions=None, relations=None) for document in documents]
        results = list(RelationExtractor(scorer).extract_stream(texts))
        metrics |= compute_end_to_end_metrics(scorer.rules, documents, results)
    return EvalLoopOutput(logits, labels.numpy(), metrics, len(logits))
