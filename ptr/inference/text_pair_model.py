"""A transformers checkpoint with a next-sentence or an entailment head."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from transformers import (
    MODEL_FOR_NEXT_SENTENCE_PREDICTION_MAPPING,
    AutoModelForNextSentencePrediction,
    AutoModelForSequenceClassification,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from ptr.backends.classifiers import (
    SequenceCollator,
    keep_head_in_fp32,
    supports_int8_classifier,
)
from ptr.backends.onnx.sequence_graph import convert_sequence_model
from ptr.backends.onnx.user_cache import UserCache
from ptr.backends.runtime import RuntimeConfig
from ptr.backends.torch_backend import TorchBackend
from ptr.inference.text_pair_scorer import CACHE_PURPOSE, IS_NEXT_INDEX, TextPairScorer
from ptr.modeling.encoder_adapters import get_adapter
from ptr.modeling.loading import (
    check_ignores_padding,
    convert_trial_run_errors,
    load_complete_checkpoint,
    load_config,
    load_tokenizer,
)
from ptr.storage.model_directory import TASK_FILE
from ptr.tokenization.text_pairs import TextPair, TextPairEncoder
from ptr.tokenization.tokenizer import EncodedSequence, TextTokenizer
from ptr.utils.errors import ModelError

_USE_A_TESTED_MODEL = (
    "Use a model such as google-bert/bert-base-uncased or "
    "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli."
)
_NO_HEAD = f"it has no pretrained next-sentence or entailment head. {_USE_A_TESTED_MODEL}"


def find_entailment_index(config: PreTrainedConfig) -> int | None:
    """Checkpoints order their labels differently."""
    labels = (config.id2label or {}).items()
    return next((int(id_) for id_, name in labels if name.casefold().startswith("entail")), None)


@dataclass(frozen=True)
class TextPairModel:
    """A checkpoint with a next-sentence or an entailment head, and how to feed it."""

    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    encoder: TextPairEncoder
    collate: SequenceCollator
    entailment_index: int | None

    @classmethod
    def load(cls, name: str | Path, device: str, **hub_options: Any) -> Self:
        config = load_config(name, **hub_options)
        if config.model_type == "xlnet":
            raise ModelError(
                f"{name} is an xlnet model, which classifies by its last token and needs padding "
                f"on the left. {_USE_A_TESTED_MODEL}"
            )
        if (entailment_index := find_entailment_index(config)) is not None:
            load = AutoModelForSequenceClassification.from_pretrained
        elif type(config) in MODEL_FOR_NEXT_SENTENCE_PREDICTION_MAPPING:
            load = AutoModelForNextSentencePrediction.from_pretrained
        else:
            raise ModelError(f"{name} is a {config.model_type} model: {_NO_HEAD}")
        # A model that ptr has fine-tuned always loads.
        if not Path(name, TASK_FILE).is_file():
            check_ignores_padding(name, config, _USE_A_TESTED_MODEL)
        model, _ = load_complete_checkpoint(
            load, name, _NO_HEAD, dtype=torch.float32, **hub_options
        )
        keep_head_in_fp32(model.to(device))
        adapter, tokenizer = get_adapter(model), load_tokenizer(name, **hub_options)
        max_length = min(adapter.max_length, tokenizer.model_max_length)
        # Only a next-sentence head takes soft positions.
        first_position = adapter.first_position if entailment_index is None else None
        collate = SequenceCollator(tokenizer.pad_token_id, adapter.uses_type_ids, first_position)
        with convert_trial_run_errors(name, config, _USE_A_TESTED_MODEL):
            encoder = TextPairEncoder(TextTokenizer.from_transformers(tokenizer), max_length)
            if not adapter.supports_onnx:
                sequences = encoder.encode([TextPair("a", "a"), TextPair("a b", "a")])
                backend = TorchBackend[EncodedSequence](
                    model, collate, RuntimeConfig(device, "fp32")
                )
                backend.run(sequences, ["logits"])
        return cls(model, tokenizer, encoder, collate, entailment_index)

    @property
    def is_entailment(self) -> bool:
        return self.entailment_index is not None

    def create_scorer(
        self, runtime: RuntimeConfig, cache: UserCache | None = None
    ) -> TextPairScorer:
        """In int8, the scorer has a snapshot of the weights, which is also saved to `cache`."""
        model, encoder = self.model, self.encoder
        runtime = runtime.resolve(model.config, supports_int8_classifier(model))
        if runtime.precision != "int8":
            backend = TorchBackend[EncodedSequence](model, self.collate, runtime)
            return TextPairScorer(backend, encoder, self.entailment_index)
        settings = {"max_length": encoder.max_length, "entailment_index": self.entailment_index}
        converted = convert_sequence_model(model, encoder.tokenizer, "sequence_logits", settings)
        if cache:
            cache.save(CACHE_PURPOSE, converted.save)
        return TextPairScorer.from_int8_model(converted, runtime)


def compute_log_odds(logits: torch.Tensor, entailment_index: int | None) -> torch.Tensor:
    index = IS_NEXT_INDEX if entailment_index is None else entailment_index
    others = torch.cat([logits[:, :index], logits[:, index + 1 :]], dim=1)
    return logits[:, index].float() - others.float().logsumexp(1)
