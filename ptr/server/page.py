"""The page on which a user pastes a text, and the view of its entities and triples."""

from collections.abc import Sequence

from ptr.schema.documents import Document
from ptr.writers.documents import TripleRecord
from ptr.writers.html import render_html
from ptr.writers.passages import build_passages


def render_page(needs_api_key: bool) -> str:
    return render_html("service.html", needs_api_key=needs_api_key)


def render_results(results: Sequence[tuple[Document, Sequence[TripleRecord]]]) -> str:
    entities = {
        (document.text[mention.start : mention.end], mention.type): None
        for document, _ in results
        for mention in document.mentions or ()
    }
    passages = [passage for result in results for passage in build_passages(*result)]
    return render_html("service_results.html", entities=entities, passages=passages)
