"""A joint model's stages in bf16 and fp32."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ptr.backends.runtime import RuntimeConfig
from ptr.backends.torch_backend import TorchBackend
from ptr.batching import Batch
from ptr.joint.contexts import EncodedContext
from ptr.joint.stages import JointRunner
from ptr.modeling.model import ContextEncoding, PTRModel

_TOKENS_PER_PROMPT = 16


class JointTorchBackend(TorchBackend[EncodedContext]):
    def __init__(self, model: PTRModel, runner: JointRunner, runtime: RuntimeConfig) -> None:
        super().__init__(model, model.collate, runtime)
        prompt_batch_size = self.batch_token_count // _TOKENS_PER_PROMPT
        self._stages = _TorchStages(model, runtime.precision == "bf16", prompt_batch_size)
        self._runner = runner

    def _run_inputs(
        self, inputs: Sequence[EncodedContext], output_names: Sequence[str], **options: bool
    ) -> Sequence[Any]:
        return self._runner.run_batch(self._stages, inputs, output_names, **options)


@dataclass(frozen=True)
class _TorchStages:
    model: PTRModel
    is_bucketed: bool
    prompt_batch_size: int

    def encode_contexts(self, batch: Batch) -> ContextEncoding:
        return self.model.encode_contexts(self.model.to_device(batch))

    def tag_words(self, encoding: ContextEncoding, batch: Batch) -> np.ndarray:
        word_indices = torch.from_numpy(batch["word_indices"]).to(self.model.device)
        return self.model.joint_heads.entities(encoding.states, word_indices).cpu().numpy()

    def score_pairs(self, encoding: ContextEncoding, batch: Batch) -> list[np.ndarray]:
        head, inputs = self.model.joint_heads.pairs, self.model.to_device(batch)
        inputs |= head.read_attention(encoding.attention, inputs)
        logits, *link_logits = head(encoding.states, inputs)
        return self._to_outputs(logits, inputs["pair_features"], *link_logits)

    def score_prompts(self, encoding: ContextEncoding, batch: Batch) -> list[np.ndarray]:
        word_logits = self.model.score_prompts(encoding, self.model.to_device(batch))
        return self._to_outputs(self.model.head.sum_label_logits(word_logits), *word_logits)

    def _to_outputs(self, logits: torch.Tensor, *others: torch.Tensor) -> list[np.ndarray]:
        logits = self.model.calibration.apply(logits, self.model.rules)
        return [each.float().cpu().numpy() for each in (logits, *others)]
