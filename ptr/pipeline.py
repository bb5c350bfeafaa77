"""Importing this lets `transformers.pipeline("relation-extraction", model=...)` load a model."""

from collections.abc import Iterable
from typing import Any

from transformers import AutoModel, Pipeline
from transformers.pipelines import PIPELINE_REGISTRY

from ptr.data.formats.records import to_rows
from ptr.inference.extractor import RelationExtractor

TASK = "relation-extraction"


class RelationExtractionPipeline(Pipeline):
    """A text or a document gives its triples. Several give a list of triples for each."""

    _load_tokenizer = _load_processor = _load_image_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        names = ("precision", "ner_model", "entities", "type_map", "show_progress")
        options = {name: kwargs.pop(name) for name in names if name in kwargs}
        super().__init__(*args, **kwargs)
        self.extractor = RelationExtractor(self.model, **options)

    def __call__(self, inputs: Any, **kwargs: Any) -> Any:
        options = self._forward_params | self._sanitize_parameters(**kwargs)[1]
        # The extractor makes its own batches, of pairs and not of texts.
        results, rows = self._forward(inputs, **options), to_rows(inputs)
        return results[0] if isinstance(rows, list) and rows and rows[0] is inputs else results

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict[str, Any], ...]:
        return (
            {},
            {name: kwargs[name] for name in ("threshold", "explain", "screen") if name in kwargs},
            {},
        )

    def preprocess(self, inputs: Any) -> Any:
        return inputs

    def _forward(self, inputs: Iterable[Any], **options: Any) -> list[list[dict[str, Any]]]:
        stream = self.extractor.extract_stream(inputs, **options)
        return [triples for _, triples in stream]

    def postprocess(self, outputs: Any) -> Any:
        return outputs


PIPELINE_REGISTRY.register_pipeline(
    TASK, RelationExtractionPipeline, pt_model=AutoModel, type="text"
)
