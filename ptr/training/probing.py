"""Starting the entity head from what the pretrained encoder already knows.

A random head would distort the encoder before it has learned anything itself. So the head is
first fitted to the unchanged encoder's states (as in LP-FT, Kumar et al. 2022).
"""

import numpy as np
import torch
from torch import nn

from ptr.batching import batch_by_token_count
from ptr.joint.annotations import UNKNOWN_TAG
from ptr.joint.packing import WORD_TOKEN_COUNT, PairTable, pack_contexts
from ptr.modeling import PTRModel
from ptr.modeling.joint_heads import EntityHead
from ptr.training.context_dataset import ContextDataset

_SAMPLE_TOKEN_COUNT, _BATCH_TOKEN_COUNT = 6000, 512
_PENALTY = 30
_ITERATION_COUNT = 30


def initialize_heads(model: PTRModel, dataset: ContextDataset) -> None:
    """Fit the standardization of both heads' inputs, and the entity head, to a sample."""
    items, heads = dataset.sample_items(_SAMPLE_TOKEN_COUNT), model.eval().joint_heads
    encoder, states, features, tags = model.create_context_encoder(), [], [], []
    with torch.no_grad():
        for indices in batch_by_token_count([item.context for item in items], _BATCH_TOKEN_COUNT):
            contexts = [items[index].context for index in indices]
            tags += [items[index].tags for index in indices]
            table = PairTable(contexts, batch := pack_contexts(contexts), encoder)
            encoding = model.encode_contexts(tensors := model.to_device(batch))
            states.append(encoding.states[tensors["word_indices"]].flatten(0, 1))
            for chunk in table.iter_chunks(np.arange(len(table.label_masks))):
                pairs = model.to_device(table.pack_pairs(chunk))
                features.append(
                    heads.pairs.read_attention(encoding.attention, pairs)["pair_features"]
                )
        heads.standardizer.fit(rows := torch.cat(states))
        if features:
            heads.pairs.standardizer.fit(torch.cat(features))
    targets = torch.from_numpy(np.vstack(tags)).to(model.device).flatten()
    _fit_entity_head(heads.entities, heads.standardizer(rows), targets)


def _fit_entity_head(head: EntityHead, states: torch.Tensor, targets: torch.Tensor) -> None:
    """A ridge-penalized logistic regression. `states` has each word's tokens in turn."""
    word_indices = torch.arange(len(states), device=states.device).view(-1, WORD_TOKEN_COUNT)
    optimizer = torch.optim.LBFGS(
        head.parameters(), max_iter=_ITERATION_COUNT, history_size=10, line_search_fn="strong_wolfe"
    )

    def compute_loss() -> torch.Tensor:
        optimizer.zero_grad()
        logits = head(states, word_indices).flatten(0, 1)
        loss = nn.functional.cross_entropy(
            logits, targets, ignore_index=UNKNOWN_TAG, reduction="sum"
        )
        weights = (each for each in head.parameters() if each is not head.bias)
        loss = loss + _PENALTY * sum(weight.square().sum() for weight in weights)
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    optimizer.zero_grad()
