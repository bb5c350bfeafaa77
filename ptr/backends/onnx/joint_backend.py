"""A joint model's stages on onnxruntime."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ptr.backends.onnx.backend import ThreadedOnnxBackend
from ptr.backends.runtime import RuntimeConfig
from ptr.batching import Batch
from ptr.joint.contexts import EncodedContext
from ptr.joint.stages import JointRunner
from ptr.storage.model_directory import ENTITY_GRAPH, GRAPH_FILE, PAIR_GRAPH, PROMPT_GRAPH

_VERSION_2_PAIR_COUNT = 64


class JointOnnxBackend(ThreadedOnnxBackend[EncodedContext]):
    def __init__(
        self, graphs: Mapping[str, bytes], runner: JointRunner, runtime: RuntimeConfig
    ) -> None:
        super().__init__(graphs, runtime)
        self._runner = runner

    def _run_inputs(
        self,
        sessions: Mapping[str, Any],
        inputs: Sequence[EncodedContext],
        output_names: Sequence[str],
        **options: bool,
    ) -> Sequence[Any]:
        return self._runner.run_batch(_OnnxStages(sessions), inputs, output_names, **options)


@dataclass(frozen=True)
class _OnnxStages:
    """An encoding is the outputs of the encoder's graph, by name."""

    sessions: Mapping[str, Any]
    is_bucketed = False
    prompt_batch_size = 16

    def encode_contexts(self, batch: Batch) -> Batch:
        inputs = self.sessions[GRAPH_FILE].get_inputs()
        caches = (each for each in inputs if each.name.startswith("cache_"))
        return self._run(
            GRAPH_FILE,
            **batch,
            **{each.name: np.zeros((0, each.shape[1]), np.float32) for each in caches},
            key_indices=batch["token_indices"],
            key_mask=batch["token_mask"],
            key_position_ids=batch["position_ids"],
            result_indices=np.arange(len(batch["input_ids"])),
        )

    def tag_words(self, encoding: Batch, batch: Batch) -> np.ndarray:
        return self._run(ENTITY_GRAPH, **encoding, **batch)["logits"]

    def score_pairs(self, encoding: Batch, batch: Batch) -> list[np.ndarray]:
        names = (each.name for each in self.sessions[PAIR_GRAPH].get_inputs())
        parts = [batch] if "pair_mentions" in names else _to_version_2_inputs(batch)
        outputs = [self._run(PAIR_GRAPH, **encoding, **part).values() for part in parts]
        return list(map(np.vstack, zip(*outputs, strict=True)))

    def score_prompts(self, encoding: Batch, batch: Batch) -> list[np.ndarray]:
        position_ids = batch["prompt_position_ids"]
        outputs = self._run(
            GRAPH_FILE,
            **{name.removeprefix("new_"): each for name, each in encoding.items()},
            input_ids=batch["prompt_input_ids"],
            position_ids=position_ids,
            token_indices=batch["prompt_token_indices"] + len(batch["input_ids"]),
            output_indices=batch["prompt_output_indices"],
            key_indices=batch["key_indices"],
            key_mask=batch["key_mask"],
            key_position_ids=np.concatenate([batch["position_ids"], position_ids]),
            result_indices=batch["mask_positions"].flatten(),
        )
        return list(self._run(PROMPT_GRAPH, **outputs, **batch).values())

    def _run(self, name: str, **arrays: np.ndarray) -> Batch:
        """Run a graph on those of `arrays` that it takes."""
        session = self.sessions[name]
        outputs = session.run(None, {each.name: arrays[each.name] for each in session.get_inputs()})
        return {each.name: x for each, x in zip(session.get_outputs(), outputs, strict=True)}


def _to_version_2_inputs(batch: Batch) -> Iterator[Batch]:
    """In an export of version 2, the pair head takes its mentions for each pair."""
    width = batch["type_ids"].shape[1]
    for start in range(0, len(batch["pair_mentions"]), _VERSION_2_PAIR_COUNT):
        pairs = slice(start, start + _VERSION_2_PAIR_COUNT)
        cells = np.divmod(batch["pair_mentions"][pairs], width)
        yield {
            "mention_indices": batch["mention_row_indices"][cells].reshape(-1, 4),
            "mention_mask": batch["mention_weights"][cells][:, [1, 1, 0, 0]] > 0,
            "mention_token_indices": batch["mention_token_indices"][cells].reshape(-1, 4),
            "context_token_indices": batch["context_token_indices"][cells[0][:, 0]],
            "type_ids": batch["type_ids"][cells],
            **{name: batch[name][pairs] for name in ("between_weights", "distance_classes")},
        }
