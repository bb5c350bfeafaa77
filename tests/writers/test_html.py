"""The HTML reports, in a real browser."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptr.schema.documents import Document
from ptr.writers.html import mark_spans
from ptr.writers.triples import write_triples
from tests.support import make_records, write_jsonl

MARKUP = '<img src=x onerror="document.title=1"></p><script>document.title=2</script>'
LONG_TEXT = f"King left. {'Rain fell. ' * 200}Acme grew."


@pytest.fixture
def open_report(browser):
    """Opens a report, and returns a function from a CSS selector to the visible texts."""

    def get_texts(selector):
        return [element.text for element in browser.find_elements("css selector", selector)]

    def open_report(path):
        browser.get(path.as_uri())
        assert get_texts("script, img, link, iframe") == []
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
        return get_texts

    return open_report


def test_score_report_shows_counts_and_sorted_errors(run_cli, files, tmp_path, open_report):
    gold = make_records(4)
    gold[2]["text"] += " " + MARKUP
    scored_labels = [("works_for", 0.99), ("works_for", 0.6), ("none", 0.9), ("none", 0.5)]
    predictions = [
        {"id": f"e{index}", "relation": label, "score": score}
        for index, (label, score) in enumerate(scored_labels)
    ]
    flags = ["--gold", write_jsonl(tmp_path / "gold.jsonl", gold), "--html", tmp_path / "a.html"]
    flags += ["--predictions", write_jsonl(tmp_path / "p.jsonl", predictions)]
    run_cli("score", "--rules", files.rules, *flags)

    get_texts = open_report(tmp_path / "a.html")
    assert "works_for 0.500 1.000 0.667 1 2" in get_texts(".relations tr")
    assert get_texts(".matrix tbody tr:nth-child(3) > *") == ["employs", "1", "", "", ""]
    assert get_texts("article .text") == [gold[2]["text"], gold[1]["text"]]
    assert (get_texts("mark.subject"), get_texts("mark.object")) == (
        ["cyrilla", "bo"],
        ["x2", "x1"],
    )


def test_training_report_has_loss_curves_and_explanations(
    run_cli, encoder, files, tmp_path, open_report, browser
):
    flags = ["--rules", files.rules, "--data_dir", files.directory, "--max_steps", 4]
    flags += ["--model_name_or_path", encoder(), "--html", tmp_path / "errors.html"]
    run_cli("train", *flags, "--output_dir", tmp_path / "model")
    get_texts = open_report(tmp_path / "model" / "report.html")
    assert (get_texts("h2"), get_texts("article")) == (["Test set", "Validation set", "Loss"], [])
    metrics = get_texts(".relations tr")
    get_texts = open_report(tmp_path / "errors.html")
    assert get_texts(".relations tr") == metrics != []
    assert get_texts("h2") == ["Test set", "Validation set", "Loss"]
    assert len(get_texts(".masks > li")) == 5 * len(get_texts("article")) > 0
    script = "return [...document.querySelectorAll('polyline')].map(line => line.getBBox().width)"
    assert sum(width > 300 for width in browser.execute_script(script)) == 3


def test_triples_report_highlights_mentions(
    run_cli, document_model_directory, tmp_path, open_report
):
    text = f"😀 ada works at {MARKUP}"
    entities = [{"start": 2, "end": 5, "type": "PER"}, {"start": 15, "end": 21, "type": "FIRM"}]
    path = write_jsonl(tmp_path / "a.jsonl", [{"id": MARKUP, "text": text, "entities": entities}])
    flags = ["--input", path, "--threshold", 0, "--explain", "--html", tmp_path / "a.html"]
    run_cli("extract", "--model", document_model_directory, *flags)
    get_texts = open_report(tmp_path / "a.html")
    assert (get_texts("h2"), get_texts(".text")) == ([MARKUP], [text])
    assert get_texts(".text mark") == ["ada", "<img s"]


def test_triples_report_shows_both_sentences_of_a_relation(tmp_path, open_report):
    triples = [
        {
            "subject": {"text": "King", "start": 0, "end": 4, "name": "Ada King"},
            "object": {"text": text[:4], "start": start, "end": start + 4},
            "relation": "works_for",
            "score": 0.5,
            "evidence": [{"start": 0, "end": 10}, {"start": start, "end": start + len(text)}],
        }
        for text in ("Acme grew.", "Rain fell.")
        for start in [LONG_TEXT.index(text)]
    ]
    results = [(Document("a", LONG_TEXT), triples)]
    write_triples(results, tmp_path / "a.jsonl", "jsonl", tmp_path / "a.html")
    get_texts = open_report(tmp_path / "a.html")
    assert get_texts(".text") == ["King left. Rain fell.", "King left. […] Acme grew."]
    assert get_texts(".text mark") == ["King", "Rain", "King", "Acme"]
    assert get_texts("tr")[1] == "King (Ada King) works_for Acme 0.50"


def test_score_report_shortens_the_text_between_two_mentions(run_cli, files, tmp_path, open_report):
    start = LONG_TEXT.index("Acme")
    entities = [{"start": 0, "end": 4}, {"start": start, "end": start + 4}]
    document = {"id": "a", "text": LONG_TEXT, "entities": entities, "relations": []}
    gold = document | {"relations": [{"subject": 0, "object": 1, "relation": "works_for"}]}
    flags = ["--gold", write_jsonl(tmp_path / "gold.jsonl", [gold]), "--html", tmp_path / "a.html"]
    flags += ["--predictions", write_jsonl(tmp_path / "p.jsonl", [document])]
    run_cli("score", "--rules", files.rules, *flags)
    get_texts = open_report(tmp_path / "a.html")
    assert get_texts(".text mark") == ["King", "Acme"]
    (text,) = get_texts(".text")
    assert len(text) < 400 and " … " in text and text.endswith("Acme grew.")


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9), st.sampled_from("ab"))))
def test_mark_spans_handles_overlaps(marks):
    marks = [((start, start + length), name) for start, length, name in marks]
    by_character = [classes for run, classes in mark_spans("x" * 20, marks) for _ in run]
    assert [set(classes.split()) for classes in by_character] == [
        {name for (start, end), name in marks if start <= index < end} for index in range(20)
    ]
