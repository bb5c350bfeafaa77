"""Loading a pair scorer. torch is imported only if needed: that takes longer than a small job."""

import logging
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ptr.backends.onnx.backend import OnnxBackend
from ptr.backends.onnx.joint_backend import JointOnnxBackend
from ptr.backends.onnx.storage import OnnxModel, is_export, load_int8_cache, save_int8_cache
from ptr.backends.onnx.user_cache import UserCache
from ptr.backends.runtime import RuntimeConfig
from ptr.batching import pack
from ptr.inference.joint_scorer import JointScorer
from ptr.inference.pair_scorer import PairScorer, PromptPairScorer
from ptr.inference.text_pair_scorer import TextPairScorer
from ptr.inference.zero_shot import ZeroShotPairScorer
from ptr.joint.contexts import ContextEncoder
from ptr.joint.stages import JointRunner
from ptr.rules import Rules
from ptr.storage.entity_vocabulary import EntityVocabulary, load_entity_vocabulary
from ptr.storage.model_directory import CONFIG_FILE, ENTITIES_FILE, GRAPH_FILE, SETTINGS_FILE
from ptr.storage.schemas import OnnxSettings
from ptr.tokenization.prompt_encoder import EncodedPair, PromptEncoder
from ptr.utils.errors import ArgumentError
from ptr.utils.file_io import read_json

logger = logging.getLogger(__name__)

if TYPE_CHECKING:
    from ptr.modeling import PTRModel

_CACHE_PURPOSE = "relations"


def load_pair_scorer(name: str | Path, runtime: RuntimeConfig, rules: Rules | None) -> PairScorer:
    """Load an export, a trained model or, given `rules`, an entailment model."""
    cache = UserCache(name, runtime)
    return (
        _load_onnx_scorer(Path(name), runtime)
        or _load_cached_scorer(cache, runtime, rules)
        or _load_torch_scorer(name, runtime, rules, cache)
    )


def create_pair_scorer(
    model: PTRModel, runtime: RuntimeConfig, int8_graphs: Mapping[str, bytes] | None = None
) -> PromptPairScorer | JointScorer:
    """Wrap a model that is in memory. In int8, the scorer has a snapshot of its weights."""
    from ptr.backends.onnx.export import convert_to_onnx
    from ptr.backends.torch_backend import TorchBackend
    from ptr.backends.torch_stages import JointTorchBackend

    runtime, config = resolve_model_runtime(model, runtime), model.config
    if runtime.precision == "int8":
        onnx_model = convert_to_onnx(model, "int8", int8_graphs)
        return create_onnx_scorer(onnx_model, model.entity_vocabulary, runtime)
    if config.joint:
        runner = JointRunner(model.create_context_encoder())
        backend = JointTorchBackend(model, runner, runtime)
        return JointScorer(backend, runner.encoder, model.entity_vocabulary)
    return PromptPairScorer(
        TorchBackend[EncodedPair](model, model.collate, runtime),
        model.create_prompt_encoder(),
        model.entity_vocabulary,
        config.pair_filter,
        config.uses_default_tagger,
        config.scores_all_pairs,
    )


def create_onnx_scorer(
    model: OnnxModel, entity_vocabulary: EntityVocabulary, runtime: RuntimeConfig
) -> PromptPairScorer | JointScorer:
    settings = model.settings
    runtime = replace(runtime, device="cpu", precision=settings.precision)
    encoding = Rules(settings.rules), model.tokenizer, settings.max_seq_length
    if settings.joint:
        runner = JointRunner(ContextEncoder(*encoding, settings.joint))
        backend = JointOnnxBackend(model.graphs, runner, runtime)
        return JointScorer(backend, runner.encoder, entity_vocabulary)
    return PromptPairScorer(
        OnnxBackend[EncodedPair](model.graphs[GRAPH_FILE], pack, runtime),
        PromptEncoder(*encoding, settings.use_types, settings.shares_context),
        entity_vocabulary,
        settings.pair_filter,
        settings.uses_default_tagger,
        settings.scores_all_pairs,
    )


def resolve_model_runtime(model: PTRModel, runtime: RuntimeConfig) -> RuntimeConfig:
    """Resolve `runtime` for the device that `model` is on. Explicit int8 is on the CPU."""
    runtime = replace(runtime, device="cpu" if runtime.precision == "int8" else str(model.device))
    config = model.config
    return runtime.resolve(config.encoder, model.adapter.supports_packing, config.prefers_int8)


def _load_onnx_scorer(directory: Path, runtime: RuntimeConfig) -> PairScorer | None:
    types = None
    if is_export(directory):
        runtime.resolve_device(requires_cpu=True)
        settings = OnnxSettings.load(directory / SETTINGS_FILE)
        if runtime.precision not in ("auto", settings.precision):
            raise ArgumentError(
                f"{directory} was exported in {settings.precision}, and cannot run in "
                f"{runtime.precision}. Leave `precision` out, or use the directory that training "
                "wrote."
            )
        model = OnnxModel.load(directory, settings)
    elif cached := load_int8_cache(directory, runtime):
        runtime.resolve_device(requires_cpu=True)
        model, types = cached, read_json(directory / CONFIG_FILE).get("entity_types")
    else:
        return None
    vocabulary = load_entity_vocabulary(directory / ENTITIES_FILE, types)
    return create_onnx_scorer(model, vocabulary, runtime)


def _load_cached_scorer(
    cache: UserCache, runtime: RuntimeConfig, rules: Rules | None
) -> PairScorer | None:
    def read(directory: Path) -> PairScorer | None:
        if not runtime.uses_int8(OnnxSettings.load(directory / SETTINGS_FILE).prefers_int8):
            return None
        return _load_onnx_scorer(directory, runtime)

    if rules and (scorer := TextPairScorer.load_cached(cache, runtime)) and scorer.is_entailment:
        return ZeroShotPairScorer(rules, scorer)
    return cache.load(_CACHE_PURPOSE, read)


def _load_torch_scorer(
    name: str | Path, runtime: RuntimeConfig, rules: Rules | None, cache: UserCache
) -> PairScorer:
    from ptr.backends.onnx.export import convert_to_onnx, write_export
    from ptr.backends.torch_backend import cast_for_inference
    from ptr.inference.text_pair_model import find_entailment_index
    from ptr.modeling import PTRConfig, PTRModel
    from ptr.modeling.loading import load_config

    device, config = runtime.resolve_device(), load_config(name, **runtime.hub_options)
    if rules and not isinstance(config, PTRConfig) and find_entailment_index(config) is not None:
        return ZeroShotPairScorer(rules, TextPairScorer.load(name, runtime, cache))
    model = PTRModel.from_pretrained(name, **runtime.hub_options).to(device)
    runtime = resolve_model_runtime(model, runtime)
    if runtime.precision != "int8":
        cast_for_inference(model.encoder, runtime)
        return create_pair_scorer(model, runtime)
    onnx_model = convert_to_onnx(model, "int8")
    if Path(name).is_dir() and os.access(name, os.W_OK):
        try:
            save_int8_cache(onnx_model, Path(name))
        except OSError as error:
            message = "Could not save the int8 cache in %s (%s), so each start builds it."
            logger.warning(message, name, error.strerror)
    else:
        cache.save(_CACHE_PURPOSE, partial(write_export, onnx_model, model.entity_vocabulary))
    return create_onnx_scorer(onnx_model, model.entity_vocabulary, runtime)
