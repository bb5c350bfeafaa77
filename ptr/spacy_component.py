"""The spaCy component "ptr". spaCy imports this module at every start, so it imports little."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import batched
from typing import TYPE_CHECKING, Any

from spacy.language import Language
from spacy.tokens import Doc
from spacy.util import filter_spans

if TYPE_CHECKING:
    from ptr.inference.extractor import RelationExtractor

SPAN_KEY = "ptr"


class RelationComponent:
    """Sets `doc._.triples`, and puts the mentions, which may be nested, in `doc.spans["ptr"]`."""

    def __init__(
        self, extractor: RelationExtractor, use_doc_entities: bool, threshold: float | None
    ) -> None:
        self._extractor, self._threshold = extractor, threshold
        self._use_doc_entities = use_doc_entities
        Doc.set_extension("triples", default=None, force=True)

    def __call__(self, doc: Doc) -> Doc:
        self._annotate([doc])
        return doc

    def pipe(self, docs: Iterable[Doc], batch_size: int = 128) -> Iterator[Doc]:
        for batch in batched(docs, batch_size, strict=False):
            self._annotate(batch)
            yield from batch

    def _annotate(self, docs: Iterable[Doc]) -> None:
        pending = []
        for doc in docs:
            doc._.triples, doc.spans[SPAN_KEY] = [], []
            if not self._has_entities(doc):
                pending.append((doc, {"text": doc.text}))
            elif entities := [
                {"start": span.start_char, "end": span.end_char, "type": span.label_}
                for span in doc.ents
                if span.text.strip()
            ]:
                pending.append((doc, {"text": doc.text, "entities": entities}))
        results = self._extractor.extract_stream([row for _, row in pending], self._threshold)
        # At its end, the stream rejects entities of which none has a rule, such as one date.
        with closing(results):
            for (doc, _), (document, triples) in zip(pending, results, strict=False):
                doc._.triples = [{k: v for k, v in x.items() if k != "id"} for x in triples]
                spans = (
                    doc.char_span(*each.offsets, each.type or "ENTITY", alignment_mode="expand")
                    for each in document.mentions or ()
                )
                doc.spans[SPAN_KEY] = [span for span in spans if span is not None]
                if not doc.has_annotation("ENT_IOB"):
                    doc.set_ents(filter_spans(doc.spans[SPAN_KEY]))

    def _has_entities(self, doc: Doc) -> bool:
        return self._use_doc_entities and doc.has_annotation("ENT_IOB")


@Language.factory(
    "ptr",
    assigns=["doc._.triples", "doc.spans"],
    default_config={"use_doc_entities": True, "threshold": None, "options": {}},
)
def create_component(
    nlp: Language,
    name: str,
    model: str,
    use_doc_entities: bool,
    threshold: float | None,
    options: dict[str, Any],
) -> RelationComponent:
    """`options` are keyword arguments of `RelationExtractor.from_pretrained`."""
    from ptr.inference.extractor import RelationExtractor

    extractor = RelationExtractor.from_pretrained(model, **options)
    return RelationComponent(extractor, use_doc_entities, threshold)
