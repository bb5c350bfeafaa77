"""One adapter per encoder architecture: the only table of what ptr knows about each of them."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn
from torch.distributed.fsdp import FSDPModule, FullyShardedDataParallel
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.activations import get_activation

from ptr.modeling.attention import PACKED_ATTENTION, PackedAttention

_DEFAULT_MAX_LENGTH = 512


class EncoderAdapter:
    """Wraps a transformers model, with or without a head. This base class fits any architecture."""

    supports_packing = False
    """Whether `run_layers` exists. Shared contexts, LoRA, export and essays need it."""
    supports_onnx = False
    requires_fp32 = False
    depends_on_padding = False
    pooler_activation: str | None = None
    """Set if the classification head is a linear layer on the first token, this, and another."""

    def __init__(self, model: PreTrainedModel) -> None:
        self.model: Any = model
        self.base: Any = model.base_model
        self.config: Any = model.config

    @property
    def first_position(self) -> int:
        """RoBERTa's position ids start after its padding index."""
        table = getattr(getattr(self.base, "embeddings", None), "position_embeddings", None)
        padding_index = getattr(table, "padding_idx", None)
        return 0 if padding_index is None else padding_index + 1

    @property
    def max_length(self) -> int:
        # Models with relative positions, such as T5 and XLNet, have no limit, or -1.
        position_count = getattr(self.config, "max_position_embeddings", None) or -1
        return position_count - self.first_position if position_count > 0 else _DEFAULT_MAX_LENGTH

    @property
    def uses_type_ids(self) -> bool:
        return getattr(self.config, "type_vocab_size", 0) > 1

    def prepare_model(self) -> None:
        """Make a masked language model ready for `compute_mask_states`."""
        decoder = self.model.get_output_embeddings()
        name = next(name for name, module in self.model.named_modules() if module is decoder)
        self.model.set_submodule(name, SkippedLinear(decoder))

    def compute_mask_states(
        self, embeddings: torch.Tensor, attention_mask: torch.Tensor, positions: torch.Tensor
    ) -> torch.Tensor:
        """Return the input of the vocabulary projection at `positions` of a padded batch."""
        hidden_states = self.model(inputs_embeds=embeddings, attention_mask=attention_mask).logits
        return hidden_states.take_along_dim(positions[..., None], dim=1)


class SkippedLinear(nn.Linear):
    """Keeps a layer's parameters, and returns its input. Heads of unknown structure need this."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__(layer.in_features, layer.out_features, device="meta")
        self.weight, self.bias = layer.weight, layer.bias

    def forward(self, hidden_states: torch.Tensor) -> torch.Tensor:
        return hidden_states


class BertAdapter(EncoderAdapter):
    """Post-norm layers with absolute positions. Subclasses name their own submodules."""

    supports_packing = supports_onnx = True
    pooler_activation: str | None = "tanh"
    layers_name = "encoder.layer"
    query_key_value_names = "attention.self.query", "attention.self.key", "attention.self.value"
    attention_output_names = "attention.output.dense", "attention.output.LayerNorm"
    feed_forward_names = "intermediate.dense", "output.dense", "output.LayerNorm"
    mlm_head_names = "cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm"
    activation_key, mlm_activation_key = "hidden_act", "hidden_act"
    """Attributes of the config. Without the second, the activation is GELU."""

    @property
    def layers(self) -> Any:
        return self.base.get_submodule(self.layers_name)

    def get_mlm_head(self) -> tuple[nn.Linear, str, nn.Module]:
        """Return the linear layer, activation and norm that precede the vocabulary projection."""
        dense, norm = map(self.model.get_submodule, self.mlm_head_names)
        return dense, getattr(self.config, self.mlm_activation_key, "gelu"), norm

    def get_head_layers(self) -> list[nn.Linear]:
        """Return the linear layers that follow the encoder, the pooler included."""
        encoder_modules = {*self.layers.modules(), getattr(self.base, "embeddings_project", None)}
        modules = self.model.modules()
        return [m for m in modules if isinstance(m, nn.Linear) and m not in encoder_modules]

    def prepare_model(self) -> None:
        self.model.set_attn_implementation(PACKED_ATTENTION)

    def compute_mask_states(
        self, embeddings: torch.Tensor, attention_mask: torch.Tensor, positions: torch.Tensor
    ) -> torch.Tensor:
        hidden_states = self.base(inputs_embeds=embeddings, attention_mask=attention_mask)[0]
        return self.transform_mlm_states(hidden_states.take_along_dim(positions[..., None], dim=1))

    def transform_mlm_states(self, hidden_states: torch.Tensor) -> torch.Tensor:
        dense, activation, norm = self.get_mlm_head()
        return norm(get_activation(activation)(dense(hidden_states)))

    def embed_tokens(
        self,
        embeddings: torch.Tensor,
        position_ids: torch.Tensor,
        type_ids: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """From word embeddings of shape (tokens, size) to the first layer's input."""
        positions = position_ids[None] + self.first_position
        type_ids = type_ids[None] if type_ids is not None and self.uses_type_ids else None
        hidden_states = self._embed(embeddings[None], positions, type_ids)[0]
        # Under autocast, fp32 states would be cast down and up again in every layer.
        if torch.is_autocast_enabled(device := hidden_states.device.type):
            return hidden_states.to(torch.get_autocast_dtype(device))
        return hidden_states

    def run_layers(
        self,
        hidden_states: torch.Tensor,
        attentions: Iterable[PackedAttention],
        start: int = 0,
        stop: int | None = None,
        output_indices: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Run the layers from `start` to `stop` on packed states of shape (tokens, hidden_size).

        Each layer takes the next of `attentions`. The result has only the tokens of
        `output_indices`, if given, and the last layer may skip its work on the others.
        """
        layers, hidden_states = list(self.layers)[start:stop], hidden_states[None]
        for layer, attention in zip(layers, attentions, strict=False):
            if output_indices is not None and layer is layers[-1] and self._is_splittable(layer):
                attended = layer.attention(hidden_states, packed_attention=attention)[0]
                return layer.feed_forward_chunk(attended[0, output_indices])
            hidden_states = self._run_layer(layer, hidden_states, attention)
        return hidden_states[0] if output_indices is None else hidden_states[0, output_indices]

    def _embed(self, embeddings: torch.Tensor, positions: torch.Tensor, type_ids: Any) -> Any:
        hidden_states = self.base.embeddings(
            inputs_embeds=embeddings,
            position_ids=positions,
            token_type_ids=torch.zeros_like(positions) if type_ids is None else type_ids,
        )
        projection = getattr(self.base, "embeddings_project", None)
        return projection(hidden_states) if projection else hidden_states

    def _run_layer(self, layer: Any, states: torch.Tensor, attention: PackedAttention) -> Any:
        return layer(states, packed_attention=attention)

    def _is_splittable(self, layer: nn.Module) -> bool:
        # FSDP gathers a layer's weights only when the layer itself is called.
        is_sharded = isinstance(layer, FSDPModule | FullyShardedDataParallel)
        return hasattr(layer, "feed_forward_chunk") and not is_sharded


class RobertaAdapter(BertAdapter):
    mlm_head_names, mlm_activation_key = ("lm_head.dense", "lm_head.layer_norm"), ""


class ElectraAdapter(BertAdapter):
    mlm_head_names = "generator_predictions.dense", "generator_predictions.LayerNorm"
    mlm_activation_key, pooler_activation = "", "gelu"


class DistilBertAdapter(BertAdapter):
    layers_name, pooler_activation = "transformer.layer", "relu"
    query_key_value_names = "attention.q_lin", "attention.k_lin", "attention.v_lin"
    attention_output_names = "attention.out_lin", "sa_layer_norm"
    feed_forward_names = "ffn.lin1", "ffn.lin2", "output_layer_norm"
    mlm_head_names = "vocab_transform", "vocab_layer_norm"
    activation_key = mlm_activation_key = "activation"

    def _embed(self, embeddings: torch.Tensor, positions: torch.Tensor, type_ids: Any) -> Any:
        return self.base.embeddings(None, embeddings, positions)


class ModernBertAdapter(BertAdapter):
    """Pre-norm layers with rotary positions, most of which attend within a window."""

    layers_name, pooler_activation = "layers", None
    mlm_head_names, mlm_activation_key = ("head.dense", "head.norm"), "classifier_activation"

    def _embed(self, embeddings: torch.Tensor, positions: torch.Tensor, type_ids: Any) -> Any:
        return self.base.embeddings(inputs_embeds=embeddings)

    def _run_layer(self, layer: Any, states: torch.Tensor, attention: PackedAttention) -> Any:
        positions = attention.layout.position_ids[None]
        rotation = self.base.rotary_emb(states, positions, layer.attention_type)
        states = layer(states, position_embeddings=rotation, packed_attention=attention)
        return self.base.final_norm(states) if layer is self.layers[-1] else states


class DebertaV3Adapter(BertAdapter):
    """Its attention is not replaceable, so only its ONNX model takes packed batches."""

    supports_packing = False
    query_key_value_names = tuple(f"{n}_proj" for n in BertAdapter.query_key_value_names)  # type: ignore[assignment]
    prepare_model = EncoderAdapter.prepare_model
    compute_mask_states = EncoderAdapter.compute_mask_states

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__(model)
        self.pooler_activation = self.config.pooler_hidden_act

    @staticmethod
    def matches(config: Any) -> bool:
        """The model type "deberta-v2" also covers older designs."""
        v3 = {"relative_attention": True, "share_att_key": True, "position_biased_input": False}
        return (
            config.model_type == "deberta-v2"
            and all(getattr(config, name, None) == value for name, value in v3.items())
            and set(config.pos_att_type) == {"c2p", "p2c"}
            and not (config.type_vocab_size or getattr(config, "conv_kernel_size", 0))
            and getattr(config, "embedding_size", config.hidden_size) == config.hidden_size
        )


class NezhaAdapter(BertAdapter):
    """For essays only: `ptr.essay.nezha` has no masked-language-model head."""

    supports_onnx = False

    def prepare_model(self) -> None:
        """Its attention reads a packed batch by itself."""


class DebertaV1Adapter(EncoderAdapter):
    requires_fp32 = True
    """It masks attention scores with the minimum of fp32, whatever their dtype."""


class PaddingSensitiveAdapter(EncoderAdapter):
    depends_on_padding = True


ADAPTERS: dict[str, type[EncoderAdapter]] = {
    "bert": BertAdapter,
    **dict.fromkeys(["roberta", "xlm-roberta", "camembert"], RobertaAdapter),
    "distilbert": DistilBertAdapter,
    "electra": ElectraAdapter,
    "modernbert": ModernBertAdapter,
    "nezha": NezhaAdapter,
    "deberta": DebertaV1Adapter,
    **dict.fromkeys(["canine", "fnet", "funnel", "nystromformer", "yoso"], PaddingSensitiveAdapter),
}


def get_adapter_class(config: PreTrainedConfig) -> type[EncoderAdapter]:
    if DebertaV3Adapter.matches(config):
        return DebertaV3Adapter
    return ADAPTERS.get(config.model_type, EncoderAdapter)


def get_adapter(model: PreTrainedModel) -> Any:
    return get_adapter_class(model.config)(model)


def list_packed_architectures() -> list[str]:
    """Return those that a relation model can have."""
    return [name for name, each in ADAPTERS.items() if each.supports_packing and each.supports_onnx]
