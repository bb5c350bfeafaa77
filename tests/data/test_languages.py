import json
import logging

import pytest

from ptr.data.languages import find_dominant_language, measure_languages
from ptr.training import encoder_selection
from ptr.training.encoder_selection import select_encoder
from tests.support import LANGUAGE_TEXTS, RULES_TOML, make_records, write_jsonl

MULTILINGUAL_BERT = "google-bert/bert-base-multilingual-cased"


def vary_text(language, count, prefix=""):
    return [f"{prefix}{LANGUAGE_TEXTS[language]} {index}" for index in range(count)]


@pytest.mark.parametrize("language", LANGUAGE_TEXTS)
def test_language_is_identified(language):
    assert measure_languages(vary_text(language, 3)) == {language: 1.0}


def test_short_texts_are_identified_together():
    texts = ["Mira wohnt in Bonn.", "Ada lebt in Kiel.", "Jan kennt Eva.", "Ole mag Ida nicht."]
    assert find_dominant_language(measure_languages(texts)) == "de"


@pytest.mark.parametrize(
    "texts", [[], [""], [f"a b {i}" for i in range(99)], [r["text"] for r in make_records(80)]]
)
def test_texts_without_evidence_are_english(texts):
    assert find_dominant_language(measure_languages(texts)) == "en"


@pytest.mark.parametrize(
    ("texts", "encoder"),
    [
        (vary_text("en", 20) + vary_text("de", 1), "FacebookAI/roberta-base"),
        (vary_text("en", 700) + vary_text("de", 300), MULTILINGUAL_BERT),
        (vary_text("en", 7) + vary_text("th", 3), "FacebookAI/xlm-roberta-base"),
        (vary_text("de", 3), MULTILINGUAL_BERT),
        (vary_text("zh", 3), "google-bert/bert-base-chinese"),
        (vary_text("zh", 3, "Talvane"), MULTILINGUAL_BERT),
        (vary_text("ja", 3), "FacebookAI/xlm-roberta-base"),
    ],
)
def test_encoder_fits_the_language_in_any_order(texts, encoder, caplog):
    with caplog.at_level(logging.INFO, "ptr"):
        assert select_encoder(texts) == select_encoder(reversed(texts)) == encoder
    assert f"Selected the encoder {encoder}" in caplog.text


def test_train_uses_the_selected_encoder(run_cli, encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(encoder_selection, "DEFAULT_ENCODER", str(encoder("bert")))
    (tmp_path / "rules.toml").write_text(RULES_TOML)
    data = write_jsonl(tmp_path / "train.jsonl", make_records(8))
    argv = ["--rules", tmp_path / "rules.toml", "--train_file", data, "--max_steps", 1]
    result = run_cli("train", *argv, "--output_dir", tmp_path / "model")
    assert "(100% en). To use another, set --model_name_or_path" in result.err
    config = json.loads((tmp_path / "model" / "config.json").read_text())
    assert config["encoder"]["model_type"] == "bert"
    assert "Give --model_name_or_path" in run_cli("train", "--test_file", data).err
