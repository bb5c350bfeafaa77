"""Loading a pretrained token-classification model with transformers."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from transformers import AutoModelForTokenClassification

from ptr.backends.classifiers import SequenceCollator, supports_int8_classifier
from ptr.backends.onnx.sequence_graph import convert_sequence_model
from ptr.backends.onnx.user_cache import UserCache
from ptr.backends.runtime import RuntimeConfig
from ptr.backends.torch_backend import TorchBackend, cast_for_inference
from ptr.inference.entity_tagger import CACHE_PURPOSE, EntityTagger
from ptr.modeling.encoder_adapters import get_adapter
from ptr.modeling.loading import (
    check_ignores_padding,
    convert_trial_run_errors,
    load_complete_checkpoint,
    load_config,
    load_tokenizer,
)
from ptr.tokenization.tokenizer import EncodedSequence, TextTokenizer
from ptr.utils.errors import ModelError, truncate_repr

_POSITIONS = "[BIMLUES]"
_SUFFIXED_TAG = re.compile(rf"(.+)[-_]({_POSITIONS})")
_PREFIXED_TAG = re.compile(rf"{_POSITIONS}[-_].+")
_OUTSIDE_TAG = re.compile(r"[O0]|other|none|outside", re.IGNORECASE)
_PADDING_TAG = re.compile(r"X|PAD|\[\w+\]|<.+>")
_DEFAULT_TYPE = "entity"
"""The type of the plain tags B and I."""
_USE_A_TAGGER = "Use a token-classification model, such as dslim/bert-base-NER."


def build_tagger(name: str | Path, runtime: RuntimeConfig, cache: UserCache) -> EntityTagger:
    hub_options = runtime.hub_options
    config = load_config(name, **hub_options)
    if not any("TokenClassification" in each for each in config.architectures or ()):
        raise ModelError(f"{name} does not tag tokens. {_USE_A_TAGGER}")
    tags = [tag for _, tag in sorted(_normalize_tags(name, config.id2label).items())]
    check_ignores_padding(name, config, _USE_A_TAGGER)
    load = partial(AutoModelForTokenClassification.from_pretrained, dtype=torch.float32)
    model, _ = load_complete_checkpoint(load, name, _USE_A_TAGGER, **hub_options)
    adapter, supports_int8 = get_adapter(model), supports_int8_classifier(model)
    if runtime.precision == "int8" and not supports_int8:
        # The precision was chosen for the relation model.
        runtime = replace(runtime, device="cpu", precision="auto")
    runtime = runtime.resolve(config, supports_int8)
    cast_for_inference(model.to(runtime.device), runtime)
    tokenizer = load_tokenizer(name, needs_mask=False, **hub_options)
    text_tokenizer = TextTokenizer.from_transformers(tokenizer)
    if runtime.precision == "int8":
        settings = {"tags": tags, "max_length": adapter.max_length}
        converted = convert_sequence_model(model, text_tokenizer, "token_logits", settings)
        cache.save(CACHE_PURPOSE, converted.save)
        return EntityTagger.from_int8_model(converted, runtime)
    collate = SequenceCollator(tokenizer.pad_token_id, adapter.uses_type_ids)
    backend = TorchBackend[EncodedSequence](model, collate, runtime)
    tagger = EntityTagger(backend, text_tokenizer, tags, adapter.max_length)
    if not adapter.supports_onnx:
        with convert_trial_run_errors(name, config, _USE_A_TAGGER):
            tagger.find_mentions(["a", "a b"])
    return tagger


def _normalize_tags(name: str | Path, tags: Mapping[int, str]) -> dict[int, str]:
    """Return `tags` with "O" outside entities, and with the position first, as in "B-PER"."""
    if not any(map(_OUTSIDE_TAG.fullmatch, tags.values())):
        raise ModelError(
            f"expected {name} to have entity tags such as O, B-PER and I-PER, found "
            f"{truncate_repr(list(tags.values()))}. Name them in id2label in its config.json, or "
            "use another tagger."
        )
    entity_tags = {
        id_: f"{tag}-{_DEFAULT_TYPE}" if re.fullmatch(_POSITIONS, tag) else tag
        for id_, tag in tags.items()
        if not (_OUTSIDE_TAG.fullmatch(tag) or _PADDING_TAG.fullmatch(tag))
    }
    names = entity_tags.values()
    if all(map(_SUFFIXED_TAG.fullmatch, names)) and not all(map(_PREFIXED_TAG.fullmatch, names)):
        entity_tags = {id_: _SUFFIXED_TAG.sub(r"\2-\1", tag) for id_, tag in entity_tags.items()}
    return dict.fromkeys(tags, "O") | entity_tags
