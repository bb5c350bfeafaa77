"""A masked language model whose masks choose among the label words of the rules."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers import (
    AutoModelForMaskedLM,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    initialization,
)
from transformers.utils import ModelOutput

from ptr.batching import Batch, pack_pairs, pad_pairs
from ptr.joint.annotations import AnnotatedContext
from ptr.joint.contexts import ContextEncoder
from ptr.modeling.attention import AttentionLayout, AttentionStates, PackedAttention
from ptr.modeling.calibration import Calibration
from ptr.modeling.configuration import PTRConfig
from ptr.modeling.encoder_adapters import get_adapter
from ptr.modeling.heads import VerbalizerHead, build_label_word_indices
from ptr.modeling.initialization import initialize_label_words, initialize_soft_tokens
from ptr.modeling.joint_heads import JointHeads, TensorBatch, count_skipped_layers
from ptr.modeling.joint_losses import compute_joint_losses
from ptr.modeling.loading import (
    HUB_OPTION_NAMES,
    USE_A_MASKED_LM,
    convert_trial_run_errors,
    get_hub_name,
    load_complete_checkpoint,
    load_config,
    load_masked_lm,
    load_tokenizer,
    save_model_files,
)
from ptr.modeling.pair_features import (
    PairFeatureProjection,
    compute_pair_features,
    iter_attention_weights,
)
from ptr.rules import Rules
from ptr.storage.entity_vocabulary import EntityVocabulary, load_entity_vocabulary
from ptr.storage.model_directory import ENTITIES_FILE
from ptr.storage.model_files import find_optional_file
from ptr.storage.schemas import JointSettings, PairSettings
from ptr.tokenization.prompt_encoder import EncodedPair, PromptEncoder
from ptr.tokenization.tokenizer import TextTokenizer
from ptr.utils.errors import ArgumentError, ModelError
from ptr.utils.validation import validate_table

DEFAULT_MAX_SEQ_LENGTH = 512


@dataclass
class PTROutput(ModelOutput):
    logits: torch.Tensor | None = None
    """Shape (pairs, labels), calibrated. Minus infinity where the entity types exclude a label."""
    word_logits: tuple[torch.Tensor, ...] | None = None
    """One tensor per mask, of shape (pairs, that mask's label words)."""
    pair_features: torch.Tensor | None = None
    """Shape (pairs, features). There are no features unless contexts are shared."""


@dataclass(frozen=True)
class ContextEncoding:
    """The result of `PTRModel.encode_contexts`."""

    states: torch.Tensor
    """The input of the entity head and the pair head, of shape (tokens, hidden_size)."""
    attention: torch.Tensor
    """The attention weights, of shape (contexts * length, layers * heads, length)."""
    attention_states: Sequence[AttentionStates]


class PTRModel(PreTrainedModel):
    """Create one with `from_encoder`, or load a trained one with `from_pretrained`.

    The names `encoder`, `head`, `soft_tokens`, `pair_cues` and `joint_heads` are keys of stored
    weights.
    """

    config_class = PTRConfig
    base_model_prefix = "ptr"
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    tokenizer: PreTrainedTokenizerBase
    text_tokenizer: TextTokenizer

    def __init__(self, config: PTRConfig, encoder: PreTrainedModel | None = None) -> None:
        super().__init__(config)
        self.rules = config.parse_rules()
        self.encoder = encoder or AutoModelForMaskedLM.from_config(config.encoder)
        # The vocabulary projection never runs. It is kept to initialize the words of other rules.
        self.head = VerbalizerHead(self.rules, self.encoder.get_output_embeddings().in_features)
        soft_token_count = sum(segment.kind == "soft" for segment in self.rules.segments)
        size = self.get_input_embeddings().embedding_dim
        self.soft_tokens = nn.Embedding(soft_token_count, size) if soft_token_count else None
        self.pair_cues: PairFeatureProjection | None = None
        self.joint_heads: Any = None
        if config.joint:
            self.joint_heads = JointHeads(config.encoder, self.rules, self.joint_settings)
        self.entity_vocabulary = EntityVocabulary()
        self.post_init()
        self.adapter.prepare_model()
        if config.shares_context:
            self.set_shares_context(True)

    @classmethod
    def from_encoder(
        cls, name_or_path: str | Path, rules: Rules, max_seq_length: int | None = None
    ) -> PTRModel:
        """Create an untrained model for `rules`.

        Args:
            name_or_path: A masked language model, or a ptr model whose encoder is reused.
            rules: The template and the label words.
            max_seq_length: The default is 512 tokens, or the encoder's limit if that is lower.

        Raises:
            InputError: The encoder cannot be loaded, or has no masked-language-model head.
        """
        source = load_config(name_or_path)
        if isinstance(source, PTRConfig):
            saved = cls.from_pretrained(name_or_path)
            encoder, tokenizer, base_model = saved.encoder, saved.tokenizer, source.base_model
        else:
            encoder = load_masked_lm(name_or_path, source)
            tokenizer, base_model = load_tokenizer(name_or_path), get_hub_name(name_or_path)
        config = PTRConfig(
            encoder.config,
            rules.to_dict(),
            min(DEFAULT_MAX_SEQ_LENGTH, get_adapter(encoder).max_length),
            shares_text=None,
            base_model=base_model,
            uses_default_tagger=False,
            # Otherwise the encoder's own setting would be reset to eager attention.
            attn_implementation=encoder.config._attn_implementation,
        )
        with convert_trial_run_errors(name_or_path, encoder.config, USE_A_MASKED_LM):
            model = cls(config, encoder).eval()
            model._set_tokenizer(tokenizer)
            decoder, embeddings = encoder.get_output_embeddings(), encoder.get_input_embeddings()
            initialize_label_words(model.head, decoder, rules, model.text_tokenizer)
            if model.soft_tokens is not None:
                initialize_soft_tokens(
                    model.soft_tokens, embeddings.weight, rules, model.text_tokenizer
                )
            if not model.adapter.supports_packing:
                model._run_trial()
        if max_seq_length is not None:
            model.set_max_seq_length(max_seq_length)
        return model

    @classmethod
    def from_pretrained(cls, name_or_path: str | Path, **kwargs: Any) -> Any:
        """Load a saved model with its rules and tokenizer. `kwargs` are those of transformers."""
        hub_options = {key: kwargs[key] for key in HUB_OPTION_NAMES if key in kwargs}
        config = load_config(name_or_path, **hub_options)
        if not isinstance(config, PTRConfig):
            raise ModelError(
                f"{name_or_path} is a {config.model_type} model, not a trained relation model. "
                "Give the directory that training wrote, or an entailment model with `rules`."
            )
        returns_info = kwargs.pop("output_loading_info", False)
        model, info = load_complete_checkpoint(super().from_pretrained, name_or_path, **kwargs)
        model._set_tokenizer(load_tokenizer(name_or_path, **hub_options))
        path = find_optional_file(name_or_path, ENTITIES_FILE, **hub_options)
        model.entity_vocabulary = load_entity_vocabulary(path, config.entity_types)
        return (model, info) if returns_info else model

    def save_pretrained(
        self, save_directory: str | Path, is_main_process: bool = True, **kwargs: Any
    ) -> None:
        """Save the weights, rules, tokenizer and entity vocabulary."""
        self.config.entity_types = self.entity_vocabulary.types
        # Stored models may have local paths in these two.
        self.config.base_model = get_hub_name(self.config.base_model)
        self.config.encoder.name_or_path = ""
        save = super().save_pretrained
        save_model_files(save, self.tokenizer, save_directory, is_main_process, **kwargs)
        if is_main_process:
            self.entity_vocabulary.save(Path(save_directory, ENTITIES_FILE))

    def push_to_hub(self, *args: Any, private: bool | None = None, **kwargs: Any) -> Any:
        """As in transformers, but private by default and without the training mentions."""
        public_model = copy(self)
        public_model.entity_vocabulary = EntityVocabulary(types=self.entity_vocabulary.types)
        return super(PTRModel, public_model).push_to_hub(
            *args, private=private is not False, **kwargs
        )

    def forward(
        self,
        input_ids: torch.Tensor | None = None,
        mask_positions: torch.Tensor | None = None,
        attention_mask: torch.Tensor | None = None,
        label_mask: torch.Tensor | None = None,
        contexts: Sequence[AnnotatedContext] = (),
        label_smoothing: float = 0.0,
        **packing: torch.Tensor,
    ) -> Any:
        """Score the prompts of a packed or padded batch, as `collate` returns it.

        In training, a joint model takes `contexts` instead, and returns its `JointLosses`.
        """
        if contexts:
            return compute_joint_losses(self, contexts, label_smoothing)
        assert input_ids is not None and mask_positions is not None
        if not packing:
            embeddings = self._embed_words(input_ids)
            states = self.adapter.compute_mask_states(embeddings, attention_mask, mask_positions)
            return self._classify(states, label_mask)
        batch = packing | {"input_ids": input_ids, "mask_positions": mask_positions}
        batch |= {} if label_mask is None else {"label_mask": label_mask}
        if not self.config.shares_context:
            layout = AttentionLayout.for_sequences(batch)
            # A generator frees each layer's states.
            layers = (PackedAttention(layout) for _ in self.adapter.layers)
            states = self._encode(input_ids, layout, layers, mask_positions)
            return self._classify(self.adapter.transform_mlm_states(states), label_mask)
        # Both stages run in one pass, which reads each weight only once.
        layout = AttentionLayout.for_sequences(batch)
        prompts = AttentionLayout.for_prompts(batch, is_cached=False)
        attentions = [PackedAttention(prompts, None, layout) for _ in self.adapter.layers]
        all_ids = torch.cat([input_ids, batch["prompt_input_ids"]])
        states = self._encode(all_ids, prompts, attentions, mask_positions + len(input_ids))
        features = compute_pair_features([each.states for each in attentions], batch)
        return self._classify(self._add_features(states, features, batch), label_mask, features)

    def encode_contexts(self, batch: TensorBatch) -> ContextEncoding:
        """Encode the packed contexts of `batch` once, for a joint model's heads and prompts."""
        adapter, layout = self.adapter, AttentionLayout.for_sequences(batch)
        states = adapter.embed_tokens(self._embed_words(batch["input_ids"]), layout.position_ids)
        attentions, outputs = [PackedAttention(layout) for _ in adapter.layers], []
        for index, attention in enumerate(attentions):
            outputs.append(states := adapter.run_layers(states, [attention], index, index + 1))
        states = torch.stack(outputs[count_skipped_layers(self.config.encoder) :]).float().mean(0)
        layers = [attention.states for attention in attentions]
        weights = torch.cat([*iter_attention_weights(layers, batch)], dim=1)
        heads = self.joint_heads
        return ContextEncoding(heads.dropout(heads.standardizer(states)), weights, layers)

    def score_prompts(
        self, contexts: ContextEncoding, batch: TensorBatch
    ) -> tuple[torch.Tensor, ...]:
        """Return each mask's word logits, from prompts that attend to the cached `contexts`."""
        layout = AttentionLayout.for_prompts(batch, is_cached=True)
        attentions = (PackedAttention(layout, cache) for cache in contexts.attention_states)
        states = self._encode(
            batch["prompt_input_ids"], layout, attentions, batch["mask_positions"]
        )
        return self.head(self._add_features(states, batch["pair_features"], batch))

    def create_context_encoder(self) -> ContextEncoder:
        settings = self.config.max_seq_length, self.joint_settings
        return ContextEncoder(self.rules, self.text_tokenizer, *settings)

    def to_device(self, batch: Batch) -> dict[str, torch.Tensor]:
        return {name: each.to(self.device) for name, each in to_tensors(batch).items()}

    def create_prompt_encoder(self) -> PromptEncoder:
        config = self.config
        return PromptEncoder(
            self.rules,
            self.text_tokenizer,
            config.max_seq_length,
            config.use_types,
            bool(config.shares_context),
        )

    def collate(
        self, pairs: Sequence[EncodedPair], contexts_only: bool = False
    ) -> dict[str, torch.Tensor]:
        if self.adapter.supports_packing:
            return to_tensors(pack_pairs(pairs, bucketed=True, contexts_only=contexts_only))
        return to_tensors(pad_pairs(pairs, self.tokenizer.pad_token_id))

    @property
    def adapter(self) -> Any:
        return get_adapter(self.encoder)

    @property
    def calibration(self) -> Calibration:
        return validate_table(Calibration, self.config.calibration or {}, ModelError)

    @property
    def joint_settings(self) -> JointSettings:
        return validate_table(JointSettings, self.config.joint, ModelError)

    @property
    def pair_settings(self) -> PairSettings:
        return validate_table(PairSettings, self.config.joint or {}, ModelError)

    def set_calibration(self, calibration: Calibration) -> None:
        self.config.calibration = calibration.model_dump()

    def set_shares_context(self, shares_context: bool) -> None:
        """Choose whether a context is encoded once for all its pairs, or with each prompt."""
        self.config.shares_context = shares_context
        if not shares_context:
            self.pair_cues = None
        elif self.pair_cues is None:
            size = self.encoder.get_output_embeddings().in_features
            self.pair_cues = PairFeatureProjection(self.config.encoder, size).to(self.device)

    def set_joint_settings(self, settings: JointSettings | None) -> None:
        """Add, extend or remove the entity head and the pair head. What they have learned stays."""
        self.config.joint, previous = settings and settings.model_dump(), self.joint_heads
        if settings is None:
            self.joint_heads = None
        elif previous is None or not previous.matches(settings):
            self.joint_heads = JointHeads(self.config.encoder, self.rules, settings).to(self.device)
            if previous is not None:
                self.joint_heads.copy_weights(previous)

    def set_max_seq_length(self, length: int) -> None:
        if not 0 < length <= (limit := self.adapter.max_length):
            raise ArgumentError(
                f"`max_seq_length` must be 1 to {limit} for this model, found {length}."
            )
        self.config.max_seq_length = length

    def get_input_embeddings(self) -> nn.Embedding:
        return self.encoder.get_input_embeddings()

    def _embed_words(self, input_ids: torch.Tensor) -> torch.Tensor:
        embeddings = self.get_input_embeddings()(input_ids.clamp(min=0))
        if self.soft_tokens is None:
            return embeddings
        soft_embeddings = self.soft_tokens((-input_ids - 1).clamp(min=0))
        return torch.where((input_ids < 0)[..., None], soft_embeddings, embeddings)

    def _encode(
        self,
        input_ids: torch.Tensor,
        layout: AttentionLayout,
        attentions: Iterable[PackedAttention],
        output_indices: torch.Tensor | None,
    ) -> torch.Tensor:
        states = self.adapter.embed_tokens(self._embed_words(input_ids), layout.position_ids)
        return self.adapter.run_layers(states, attentions, output_indices=output_indices)

    def _add_features(
        self, states: torch.Tensor, features: torch.Tensor, batch: TensorBatch
    ) -> torch.Tensor:
        assert self.pair_cues is not None
        projected = self.pair_cues(features, batch["distance_classes"])[:, None]
        return self.adapter.transform_mlm_states(states) + projected

    def _classify(
        self,
        mask_states: torch.Tensor,
        label_mask: torch.Tensor | None,
        pair_features: torch.Tensor | None = None,
    ) -> PTROutput:
        word_logits = self.head(mask_states)
        logits = self.calibration.apply(self.head.sum_label_logits(word_logits), self.rules)
        if label_mask is not None:
            logits = logits.masked_fill(~label_mask, -torch.inf)
        features = logits.new_zeros(len(logits), 0) if pair_features is None else pair_features
        return PTROutput(logits=logits, word_logits=word_logits, pair_features=features)

    def _set_tokenizer(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.tokenizer, self.text_tokenizer = tokenizer, TextTokenizer.from_transformers(tokenizer)

    @torch.no_grad()
    def _run_trial(self) -> None:
        """Fail if the encoder needs token ids, or applies its decoder without calling it."""
        tokenizer, mask_count = self.text_tokenizer, len(self.rules.mask_words)
        ids = (*tokenizer.prefix_ids, *[tokenizer.mask_id] * mask_count, *tokenizer.suffix_ids)
        positions = tuple(len(tokenizer.prefix_ids) + index for index in range(mask_count))
        self(**self.collate([EncodedPair(ids, (), positions, (True,) * len(self.rules.labels))]))

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, VerbalizerHead):
            initialization.copy_(module.label_words, build_label_word_indices(self.rules))


def to_tensors(batch: Batch) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in batch.items()}
