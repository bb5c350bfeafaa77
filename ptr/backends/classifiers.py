"""Running pretrained sequence and token classifiers on torch."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import nn
from transformers import PreTrainedModel

from ptr.backends.torch_backend import Float32Linear
from ptr.batching import pad_input_ids, pad_sequences
from ptr.modeling.encoder_adapters import get_adapter
from ptr.modeling.model import to_tensors
from ptr.tokenization.tokenizer import EncodedSequence


def supports_int8_classifier(model: PreTrainedModel) -> bool:
    adapter = get_adapter(model)
    return adapter.supports_onnx and adapter.pooler_activation is not None


def keep_head_in_fp32(model: PreTrainedModel) -> None:
    encoder_modules = set(model.base_model.modules())
    for name, module in list(model.named_modules()):
        if type(module) is nn.Linear and module not in encoder_modules:
            model.set_submodule(name, Float32Linear(module))


@dataclass(frozen=True)
class SequenceCollator:
    """Pads sequences for any transformers encoder."""

    pad_token_id: int
    uses_type_ids: bool
    first_position: int | None = None
    """None leaves the position ids to the model."""

    def __call__(self, sequences: Sequence[EncodedSequence]) -> dict[str, torch.Tensor]:
        batch = pad_input_ids([each.input_ids for each in sequences], self.pad_token_id)
        if self.uses_type_ids:
            batch["token_type_ids"] = pad_sequences([each.type_ids for each in sequences], 0)
        if self.first_position is not None:
            position_ids = pad_sequences([each.position_ids for each in sequences], 0)
            batch["position_ids"] = position_ids + self.first_position
        return to_tensors(batch)
