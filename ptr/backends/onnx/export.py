"""Converting a relation model to an `OnnxModel`, and exporting that."""

from collections.abc import Mapping
from pathlib import Path

from ptr.backends.onnx.joint_graphs import build_joint_graphs
from ptr.backends.onnx.relation_graph import build_relation_graph
from ptr.backends.onnx.storage import OnnxModel
from ptr.modeling import PTRModel
from ptr.storage.entity_vocabulary import EntityVocabulary
from ptr.storage.model_directory import ENTITIES_FILE, GRAPH_FILE, replace_model
from ptr.storage.schemas import OnnxSettings


def build_graphs(model: PTRModel, precision: str) -> dict[str, bytes]:
    if model.config.joint:
        return build_joint_graphs(model, precision)
    return {GRAPH_FILE: build_relation_graph(model, precision)}


def convert_to_onnx(
    model: PTRModel, precision: str, graphs: Mapping[str, bytes] | None = None
) -> OnnxModel:
    """Take a snapshot of `model`. `graphs` were already built from these weights."""
    config, tokenizer = model.config, model.tokenizer
    settings = OnnxSettings.model_validate(
        {
            "rules": model.rules.to_dict(),
            "max_seq_length": config.max_seq_length,
            "use_types": config.use_types,
            "shares_context": bool(config.shares_context),
            "mask_token": tokenizer.mask_token,
            "unk_token": tokenizer.unk_token,
            "precision": precision,
            "prefers_int8": config.prefers_int8,
            "pair_filter": config.pair_filter,
            "joint": config.joint,
            "uses_default_tagger": config.uses_default_tagger,
            "scores_all_pairs": config.scores_all_pairs,
        }
    )
    return OnnxModel(graphs or build_graphs(model, precision), model.text_tokenizer, settings)


def export_model(model: PTRModel, directory: Path, precision: str) -> None:
    onnx_model = convert_to_onnx(model, precision)
    with replace_model(directory) as staging_directory:
        write_export(onnx_model, model.entity_vocabulary, staging_directory)


def write_export(model: OnnxModel, entity_vocabulary: EntityVocabulary, directory: Path) -> None:
    model.save(directory)
    entity_vocabulary.save(directory / ENTITIES_FILE)
