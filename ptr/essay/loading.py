"""What an `EssayScorer` runs on: from a model in memory, a saved one, or the int8 cache."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ptr.backends.base import Backend
from ptr.backends.onnx.sequence_model import SequenceModel
from ptr.backends.onnx.user_cache import UserCache
from ptr.backends.runtime import RuntimeConfig
from ptr.essay.tokenization import Window, pack_windows
from ptr.tokenization.tokenizer import TextTokenizer

if TYPE_CHECKING:
    from ptr.essay.model import EssayModel

_PURPOSE = "essays"
_SETTING_NAMES = (
    *("columns", "scales", "essay_tokens", "prompt_tokens", "prompts"),
    *("detects_off_topic", "predicts_prompt", "score_rescaling"),
)


@dataclass(frozen=True)
class LoadedEssayModel:
    backend: Backend[Window]
    tokenizer: TextTokenizer
    arrays: Mapping[str, np.ndarray]
    """Includes the state dict of the heads."""
    settings: Mapping[str, Any]
    """Attributes of `EssayConfig`."""


def load_essay_model(name: str | Path, runtime: RuntimeConfig) -> LoadedEssayModel:
    cache = UserCache(name, runtime)
    if cached := SequenceModel.load_cached(cache, _PURPOSE, runtime):
        return _wrap_int8_model(cached, runtime)
    from ptr.backends.torch_backend import cast_for_inference
    from ptr.essay.model import EssayModel

    device = runtime.resolve_device()
    model = EssayModel.from_pretrained(name, **runtime.hub_options).to(device)
    loaded = wrap_essay_model(model, runtime, cache)
    cast_for_inference(model.encoder, loaded.backend.runtime)
    return loaded


def wrap_essay_model(
    model: EssayModel, runtime: RuntimeConfig, cache: UserCache | None = None
) -> LoadedEssayModel:
    from ptr.backends.onnx.sequence_graph import convert_sequence_model
    from ptr.backends.torch_backend import TorchBackend
    from ptr.essay.model import collate_windows
    from ptr.modeling.encoder_adapters import get_adapter

    runtime = runtime.resolve(model.config.encoder, get_adapter(model.eval().encoder).supports_onnx)
    tokenizer = TextTokenizer.from_transformers(model.tokenizer)
    heads = {name: x.float().cpu().numpy().copy() for name, x in model.heads.state_dict().items()}
    settings = {name: getattr(model.config, name) for name in _SETTING_NAMES}
    if runtime.precision != "int8":
        backend = TorchBackend[Window](model, collate_windows, runtime)
        return LoadedEssayModel(backend, tokenizer, heads, settings)
    converted = convert_sequence_model(model.encoder, tokenizer, "pooled_states", settings, heads)
    if cache:
        cache.save(_PURPOSE, converted.save)
    return _wrap_int8_model(converted, runtime)


def _wrap_int8_model(model: SequenceModel, runtime: RuntimeConfig) -> LoadedEssayModel:
    backend = model.create_backend(runtime, pack_windows)
    return LoadedEssayModel(backend, model.tokenizer, model.arrays, model.settings)
