"""Rules, examples and tiny models that the tests share."""

import json
import re
import string
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers

from ptr import Rules
from ptr.data.formats.records import to_input_records
from ptr.data.loading import read_input_records
from ptr.data.pairing import generate_pairs
from ptr.training.recipes import RECIPES

ROOT = Path(__file__).parent.parent
ARCHITECTURES = ("roberta", "bert", "xlm-roberta", "modernbert")
TRAINING_COMMANDS = ("train", "nsp train", "essay train")

# Every feature of the rule language: soft tokens, a word of several tokens, unequal phrases,
# types, inverses and groups. The labels are deliberately not in alphabetical order.
RULES_TOML = """
template = "{text} {soft:the} [subject] {subject} [predicate] {soft} [object] {object}."
negative = "none"

[rules.works_for]
subject = "person"
predicate = "works for"
object = "firm"
subject_types = ["PER"]
inverse = "employs"
group = "job"

[rules.none]
subject = "thing"
predicate = "is unrelated to"
object = "thing"

[rules.employs]
subject = "firm"
predicate = "employs"
object = "person"
object_types = ["PER"]
inverse = "works_for"
group = "job"

[rules.born_in]
subject = "person"
predicate = "was born in"
object = "town"
"""

LANGUAGE_TEXTS = {
    "en": "The company was founded by two engineers, who still work there.",
    "de": "Die Firma wurde von zwei Ingenieuren gegründet, die noch dort arbeiten.",
    "fr": "L'entreprise a été fondée par deux ingénieurs, qui y travaillent encore.",
    "zh": "这家公司由两位工程师创办。他们仍然在那里工作。",
    "ja": "この会社は二人の技術者によって設立されました。",
    "th": "บริษัทนี้ก่อตั้งโดยวิศวกรสองคน",
}

_WORDS = "the person firm town thing works for is to was born in met hired at a and".split()  # noqa: SIM905
_PEOPLE = ["ada", "bo", "cyrilla", "dov", "eli", "fenna"]
_SENTENCES = {
    "works_for": "{} works at {}",
    "employs": "{} hired {}",
    "born_in": "{} was born in {}",
    "none": "{} met {}",
}


def make_rules(**changes):
    return Rules(tomllib.loads(RULES_TOML) | changes)


def make_records(count):
    """Examples of varied lengths, whose label one word determines."""
    records = []
    for index in range(count):
        label = list(_SENTENCES)[index % 4]
        subject, object_ = _PEOPLE[index % 5], f"x{index % 7}"
        text = _SENTENCES[label].format(subject, object_) + " and a thing" * (index % 3)
        records.append(
            {"id": f"e{index}", "text": text, "subject": subject, "object": object_}
            | {"relation": label}
        )
    return records


def make_documents(count):
    """Two sentences each, with an unrelated entity in the first."""
    documents = []
    for index in range(count):
        person, other = _PEOPLE[index % 5], _PEOPLE[index % 5 + 1]
        label = ("works_for", "born_in", "none")[index % 3]
        text = f"{_SENTENCES[label].format(person, f'x{index % 7}')} and a thing. {other} met y."
        names = {person: "PER", f"x{index % 7}": "FIRM", "thing": "DATE", other: "PER", "y": "FIRM"}
        relations = [] if label == "none" else [(0, 1, label)]
        documents.append(make_document(text, names, relations) | {"id": f"d{index}"})
    return documents


def make_essays(count):
    """Essays that name their prompt, and whose score one word determines."""
    essays = []
    for index in range(count):
        prompt, score = ("firm", "town")[index % 2], index % 3 + 1
        word = ("met", "hired", "born")[score - 1]
        text = " ".join(f"{prompt} {word} {n}" for n in range(index % 7, 3 * (index % 7) + 4))
        essays.append({"text": text, "prompt": prompt, "score": score})
    return essays


def make_document(text, types_by_name, relations=()):
    """A document whose entities are the first whole-word mentions of some names."""
    spans = (re.search(rf"\b{re.escape(name)}\b", text).span() for name in types_by_name)
    return {
        "text": text,
        "entities": [
            {"start": start, "end": end, "type": type_}
            for (start, end), type_ in zip(spans, types_by_name.values(), strict=True)
        ],
        "relations": [{"subject": a, "object": b, "relation": label} for a, b, label in relations],
    }


def write_jsonl(path, records):
    lines = (json.dumps(record, ensure_ascii=False) + "\n" for record in records)
    path.write_text("".join(lines), encoding="utf-8")
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def read_tree(directory):
    """The bytes of every file below `directory`, by relative path."""
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def get_shared_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public data set {name} is not beside the checkout")
    return path


def make_tokenizer(architecture):
    """A tokenizer of the architecture's class, with a few words and single characters."""
    if architecture not in ("roberta", "camembert", "xlm-roberta"):
        characters = string.ascii_lowercase + string.digits + string.punctuation + "出生于北京"
        tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters]
        tokens += [f"##{char}" for char in characters] + [w for w in _WORDS if len(w) > 1]
        return transformers.BertTokenizer(vocab={token: i for i, token in enumerate(tokens)})
    special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if architecture == "xlm-roberta":
        pieces = [*special, "▁", *string.printable.strip(), *(f"▁{word}" for word in _WORDS)]
        return transformers.XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces])
    blank = transformers.RobertaTokenizer(
        vocab={token: i for i, token in enumerate(special)}, merges=[]
    )
    return blank.train_new_from_iterator([" " + " ".join(_WORDS)] * 2, 400, show_progress=False)


def save_tiny_encoder(
    directory, architecture, auto_class=transformers.AutoModelForMaskedLM, **overrides
):
    """A random two-layer model with no dropout, so that runs can be compared exactly."""
    tokenizer = make_tokenizer(architecture)
    settings = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    if architecture == "modernbert":
        ends = {"cls_token_id": 2, "bos_token_id": 2, "sep_token_id": 3, "eos_token_id": 3}
        settings = {"local_attention": 8, **ends}
    if architecture == "distilbert":
        settings = {"hidden_dim": 64, "dropout": 0.0, "attention_dropout": 0.0}
    config = transformers.AutoConfig.for_model(
        architecture,
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=130,
        pad_token_id=tokenizer.pad_token_id,
        initializer_range=0.1,
        **settings,
        **overrides,
    )
    torch.manual_seed(0)
    model = auto_class.from_config(config)
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(weight, std=0.1)
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def save_tiny_tagger(directory, tags_by_word):
    """A token classifier without layers, which looks each token's tag up."""
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *tags_by_word]
    tags = ["O", *sorted(set(tags_by_word.values()) - {"O"})]
    config = transformers.BertConfig(
        vocab_size=len(tokens),
        hidden_size=16,
        num_hidden_layers=0,
        num_attention_heads=1,
        max_position_embeddings=32,
        id2label=dict(enumerate(tags)),
    )
    model = transformers.BertForTokenClassification(config)
    with torch.no_grad():
        for id_, token in enumerate(tokens):
            model.get_input_embeddings().weight[id_, tags.index(tags_by_word.get(token, "O"))] = 9
        model.classifier.weight.copy_(torch.eye(len(tags), 16))
    model.save_pretrained(directory)
    transformers.BertTokenizer(vocab={t: i for i, t in enumerate(tokens)}).save_pretrained(
        directory
    )
    return directory


def to_pairs(rows, rules=None):
    return list(generate_pairs(to_input_records(rows), rules))


def read_pairs(path):
    return list(generate_pairs(read_input_records(path)))


def override_recipe(monkeypatch, **fields):
    """Change the default recipe for commands, which take it by its name."""
    monkeypatch.setitem(RECIPES, "default", replace(RECIPES["default"], **fields))
