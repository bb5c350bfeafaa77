"""An encoder and the three heads."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, AutoModel, PreTrainedModel, PreTrainedTokenizerBase

from ptr.essay.configuration import EssayConfig
from ptr.essay.data import Columns
from ptr.essay.heads import EssayHeads, WindowGroups
from ptr.essay.nezha import NezhaConfig
from ptr.essay.scales import Scales
from ptr.essay.tokenization import Window, WindowEncoder, pack_windows
from ptr.modeling.attention import AttentionLayout, PackedAttention
from ptr.modeling.encoder_adapters import get_adapter, get_adapter_class, list_packed_architectures
from ptr.modeling.loading import (
    HUB_OPTION_NAMES,
    load_complete_checkpoint,
    load_config,
    load_tokenizer,
    save_model_files,
)
from ptr.modeling.model import to_tensors
from ptr.tokenization.tokenizer import TextTokenizer
from ptr.utils.errors import ModelError

_ARCHITECTURES_WITH_POOLER = ("bert", "camembert", "nezha", "roberta", "xlm-roberta")
_MAX_WINDOW_ESSAY_TOKENS, _MAX_PROMPT_TOKENS = 256, 128
_MIN_RETAINED_LAYER_COUNT = 6
_RETAINED_LAYER_FRACTION = 0.75
"""The top layers specialize in masked words, and transfer less well to essay quality."""


class EssayModel(PreTrainedModel):
    config_class = EssayConfig
    base_model_prefix = "essay"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    tokenizer: PreTrainedTokenizerBase

    def __init__(self, config: EssayConfig, encoder: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        self.encoder = encoder or AutoModel.from_config(
            config.encoder, **_get_encoder_options(config.encoder)
        )
        self.heads = EssayHeads(config.encoder.hidden_size, len(config.scales), len(config.prompts))
        # Dropout changes the variance of the hidden states, which the regression would fit.
        for module in self.encoder.modules():
            if isinstance(module, nn.Dropout):
                module.p = 0
        self.post_init()
        get_adapter(self.encoder).prepare_model()

    @classmethod
    def from_encoder(
        cls, name: str | Path, columns: Columns, scales: Scales, **config_options: Any
    ) -> EssayModel:
        encoder = _load_encoder(name)
        # It may be a local path, which must not be stored in the model.
        encoder.config.name_or_path = ""
        max_length = get_adapter(encoder).max_length
        config = EssayConfig(
            encoder.config,
            asdict(columns),
            [{prompt: list(astuple(scale)) for prompt, scale in s.items()} for s in scales],
            min(_MAX_WINDOW_ESSAY_TOKENS, max_length // 2),
            min(_MAX_PROMPT_TOKENS, max_length // 4),
            attn_implementation=encoder.config._attn_implementation,
            **config_options,
        )
        model = cls(config, encoder)
        model.tokenizer = load_tokenizer(name)
        return model

    @classmethod
    def from_pretrained(cls, name: str | Path, **kwargs: Any) -> Any:
        hub_options = {key: kwargs[key] for key in HUB_OPTION_NAMES if key in kwargs}
        if not isinstance(config := load_config(name, **hub_options), EssayConfig):
            raise ModelError(
                f"{name} is a {config.model_type} model. Give the output directory of essay train."
            )
        if isinstance(config.encoder, NezhaConfig):
            kwargs["attn_implementation"] = "eager"
        model, _ = load_complete_checkpoint(super().from_pretrained, name, **kwargs)
        model.tokenizer = load_tokenizer(name, **hub_options)
        return model

    def save_pretrained(
        self, save_directory: str | Path, is_main_process: bool = True, **kwargs: Any
    ) -> None:
        save = super().save_pretrained
        save_model_files(save, self.tokenizer, save_directory, is_main_process, **kwargs)

    def create_window_encoder(self) -> WindowEncoder:
        config = self.config
        return WindowEncoder(
            TextTokenizer.from_transformers(self.tokenizer),
            config.essay_tokens,
            config.prompt_tokens,
        )

    def forward(
        self,
        groups: WindowGroups | None = None,
        hidden_states: torch.Tensor | None = None,
        start_layer: int = 0,
        **batch: torch.Tensor,
    ) -> dict[str, torch.Tensor]:
        """Return each window's `pooled_states` or, with `groups`, the outputs of the heads.

        `batch` is from `collate_windows`. `hidden_states` are the cached input of `start_layer`.
        """
        hidden_states = self.encode(batch, hidden_states, start_layer)
        with torch.autocast(self.device.type, enabled=False):
            pooled_states = batch["pooling_weights"] @ hidden_states.float()
        if groups is None:
            return {"pooled_states": pooled_states}
        return self.heads(pooled_states, groups)

    def encode(
        self,
        batch: Mapping[str, torch.Tensor],
        hidden_states: torch.Tensor | None = None,
        start_layer: int = 0,
        stop_layer: int | None = None,
    ) -> torch.Tensor:
        adapter, layout = get_adapter(self.encoder), AttentionLayout.for_sequences(batch)
        if hidden_states is None:
            embeddings = self.encoder.get_input_embeddings()(batch["input_ids"])
            hidden_states = adapter.embed_tokens(embeddings, layout.position_ids, batch["type_ids"])
        attentions = (PackedAttention(layout) for _ in adapter.layers)
        return adapter.run_layers(hidden_states, attentions, start_layer, stop_layer)


def collate_windows(windows: Sequence[Window]) -> dict[str, torch.Tensor]:
    return to_tensors(pack_windows(windows, bucketed=True))


def _get_encoder_options(config: Any) -> dict[str, Any]:
    return {"add_pooling_layer": False} if config.model_type in _ARCHITECTURES_WITH_POOLER else {}


def _load_encoder(name: str | Path) -> PreTrainedModel:
    config = load_config(name)
    options: dict[str, Any] = {}
    if isinstance(config, EssayConfig):
        return EssayModel.from_pretrained(name).encoder
    if not get_adapter_class(config).supports_packing:
        raise ModelError(
            f"{name} is a {config.model_type} model. Essays need an encoder of one of these "
            f"architectures: {', '.join(list_packed_architectures())}, nezha."
        )
    # NEZHA's original checkpoints use BERT's model type and parameter names.
    if config.model_type == "nezha" or getattr(config, "use_relative_position", False):
        config = NezhaConfig(**{k: v for k, v in config.to_dict().items() if k != "model_type"})
        options = {"key_mapping": {r"^bert\.": "nezha."}}
    if config.num_hidden_layers > _MIN_RETAINED_LAYER_COUNT:
        layer_count = int(_RETAINED_LAYER_FRACTION * config.num_hidden_layers)
        config.num_hidden_layers = max(_MIN_RETAINED_LAYER_COUNT, layer_count)
        if hasattr(config, "layer_types"):
            config.layer_types = config.layer_types[: config.num_hidden_layers]
    options |= _get_encoder_options(config) | {"config": config, "dtype": torch.float32}
    message = "the checkpoint is incomplete. Give a pretrained encoder."
    return load_complete_checkpoint(AutoModel.from_pretrained, name, message, **options)[0]


AutoConfig.register(EssayConfig.model_type, EssayConfig)
