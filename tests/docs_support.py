"""Parsing the manual, and the tiny models and corpora that its examples run on."""

import csv
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers

from ptr import Rules
from tests.support import ROOT, make_essays, save_tiny_encoder, save_tiny_tagger

_CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"`([\w-]+\.\w+)`:$")
_HEADING = re.compile(r"^#+ (.+)\n", re.MULTILINE)

_NAMES_BY_ENTITY_TYPE = {
    "PER": ["ada wrenfield", "henna corvath", "oskar ferrandy", "leo maravent"],
    "ORG": ["norvale", "dravelle optics", "thistlemoor bank"],
    "LOC": ["wyndlemere", "saltmarrow"],
}
_LOGIT_BIAS = 20
_SEMEVAL_TRAIN_COUNT = 1038
"""The converter holds out 1,000 sentences."""


@dataclass(frozen=True)
class CodeBlock:
    language: str
    source: str
    line_number: int
    preceding_text: str
    """The prose since the previous block."""

    @property
    def file_name(self):
        """The name of the file that the block shows, if the prose ends with "`NAME`:"."""
        match = _FILE_NAME.search(self.preceding_text)
        return match[1] if match else None


def read_page(page):
    return (ROOT / page).read_text(encoding="utf-8")


def parse_code_blocks(page):
    text, blocks, previous_end = read_page(page), [], 0
    for match in _CODE_BLOCK.finditer(text):
        line_number = text.count("\n", 0, match.start()) + 1
        preceding_text = text[previous_end : match.start()].strip()
        blocks.append(CodeBlock(match[1], match[2], line_number, preceding_text))
        previous_end = match.end()
    return blocks


def parse_sections(page):
    """Return the prose under each heading, by the anchor that GitHub gives the heading."""
    _, *parts = _HEADING.split(_CODE_BLOCK.sub("", read_page(page)))
    anchors = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in parts[::2]]
    assert len(set(anchors)) == len(anchors), f"{page} has duplicate headings"
    return dict(zip(anchors, parts[1::2], strict=True))


def find_link_targets(text):
    return re.findall(r"\]\(([^)\s]+)\)", text)


def create_workspace(directory):
    """Fill `directory` with all that the examples read. A model's path is its name on the Hub."""
    for path in ("ptr/demo", "docs/tutorial"):
        shutil.copytree(ROOT / path, directory / path)
    _save_models(directory)
    _write_corpora(directory)
    return directory


def _save_models(directory):
    """Save random models that favour relations, so that `extract` always has output."""
    encoder = save_tiny_encoder(directory / "FacebookAI/roberta-base", "roberta")
    # Of the rules that the examples use, only the negative ones have the label word "to".
    (token_id,) = transformers.AutoTokenizer.from_pretrained(encoder).encode(
        " to", add_special_tokens=False
    )
    _add_bias(encoder, transformers.AutoModelForMaskedLM, "lm_head.bias", token_id, -_LOGIT_BIAS)
    shutil.copytree(encoder, directory / "distilbert/distilroberta-base")

    classifier_class = transformers.AutoModelForSequenceClassification
    entailment = save_tiny_encoder(
        directory / "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli",
        "roberta",
        classifier_class,
        id2label=dict(enumerate(["entailment", "neutral", "contradiction"])),
    )
    _add_bias(entailment, classifier_class, "classifier.out_proj.bias", 0, _LOGIT_BIAS)

    next_sentence = directory / "google-bert/bert-base-uncased"
    save_tiny_encoder(next_sentence, "bert", transformers.AutoModelForPreTraining)
    tags_by_word = {
        word: f"{'I' if index else 'B'}-{entity_type}"
        for entity_type, names in _NAMES_BY_ENTITY_TYPE.items()
        for name in names
        for index, word in enumerate(name.split())
    }
    save_tiny_tagger(directory / "dslim/bert-base-NER", tags_by_word)


@torch.no_grad()
def _add_bias(model_directory, auto_class, parameter_name, index, bias):
    model = auto_class.from_pretrained(model_directory)
    model.get_parameter(parameter_name)[index] += bias
    model.save_pretrained(model_directory)


def _write_corpora(directory):
    labels = Rules.load("semeval").labels
    sentences = [
        f'{index}\t"a <e1>firm</e1> met <e2>x{index}</e2>"\n{labels[index % len(labels)]}\n\n'
        for index in range(_SEMEVAL_TRAIN_COUNT + len(labels))
    ]
    contents = {
        "TRAIN_FILE.TXT": sentences[:_SEMEVAL_TRAIN_COUNT],
        "TEST_FILE_FULL.TXT": sentences[_SEMEVAL_TRAIN_COUNT:],
        "train.txt": ["NUM:dist How far is it ?\n"],
        "test.txt": ["HUM:ind Who is it ?\n"],
        "published/sst2/dev.txt": [f"{index % 3 % 2} a thing {index}\n" for index in range(48)],
    }
    for name, lines in contents.items():
        with _create_file(directory / name) as file:
            file.writelines(lines)
    for split, essay_count in {"train": 12, "dev": 6, "test": 6}.items():
        with _create_file(directory / f"ellipse/{split}.csv") as file:
            writer = csv.writer(file)
            writer.writerow(["text_id_kaggle", "full_text", "prompt", "Overall", "gender", "grade"])
            for index, essay in enumerate(make_essays(essay_count)):
                row = [index, essay["text"], essay["prompt"], essay["score"]]
                writer.writerow([*row, "FM"[index % 2], 8 + index % 3])


def _create_file(path: Path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("w", encoding="utf-8", newline="")
