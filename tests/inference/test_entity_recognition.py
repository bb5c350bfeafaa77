import numpy as np
import pytest
import torch
import transformers

from ptr import InputError, PTRModel, RelationExtractor, Rules
from ptr.backends.runtime import RuntimeConfig
from ptr.cli.messages import FlagFormatter
from ptr.data.entity_types import get_type_synonyms
from ptr.inference.entity_sources import DEFAULT_NER_MODEL
from ptr.inference.entity_tagger import EntityTagger
from ptr.schema.documents import Document
from ptr.storage.entity_vocabulary import EntityVocabulary
from ptr.tokenization.tokenizer import EncodedSequence
from tests.support import save_tiny_encoder, save_tiny_tagger

TEXT = "Ada Ash took aspirin for gout in Elyton."
TAGS = {"ada": "B-PER", "ash": "I-PER", "ely": "B-LOC", "##ton": "O", "norvale": "B-ORG"}
TAGS |= {"jr": "I-PER", "n": "B-LOC"}


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    return save_tiny_tagger(tmp_path_factory.mktemp("models") / DEFAULT_NER_MODEL, TAGS)


@pytest.fixture
def find_mentions(encoder, tagger, monkeypatch):
    """Return the mentions in `text`, for a format 3 model that was trained on `pair`."""
    # A local directory takes precedence over the Hub repository of the same name.
    monkeypatch.chdir(tagger.parents[1])

    def find_mentions(pair, text=TEXT, **options):
        types = {
            f"{role}_types": [type_]
            for role, type_ in zip(("subject", "object"), pair.values(), strict=True)
            if type_
        }
        table = {"no": {"p": "is"}, "yes": {"p": "was", **types}}
        rules = Rules(
            {"template": "{text} {subject} [p] {object}", "negative": "no", "rules": table}
        )
        model = PTRModel.from_encoder(encoder(), rules)
        names = {type_ or "": [] for type_ in pair.values()}
        for name, type_ in pair.items():
            names[type_ or ""] += [] if get_type_synonyms(type_ or "") else [name]
        model.entity_vocabulary = EntityVocabulary(types=[*filter(None, names)], mentions=names)
        model.config.uses_default_tagger = True
        stream = RelationExtractor(model, **options).extract_stream([Document("0", text)])
        ((document, _),) = stream
        return [(text[span.start : span.end], span.type) for span in document.mentions]

    return find_mentions


PERSON_AND_LOCATION = {"Bo": "Peop", "Wick": "LOCATION"}
DRUGS = {"aspirin": "DRUG", "gout": "DISEASE"}


def test_default_tagger_maps_type_synonyms(find_mentions):
    actual = find_mentions(PERSON_AND_LOCATION, f"Norvale. {TEXT}")
    assert actual == [("Ada Ash", "Peop"), ("Elyton", "LOCATION")]


@pytest.mark.parametrize("pair", [DRUGS, dict.fromkeys(DRUGS)])
def test_other_types_use_training_mentions(find_mentions, caplog, pair):
    assert find_mentions(pair) == list(pair.items())
    assert "mentions seen in training" in caplog.text
    assert "give --entities" in FlagFormatter().format(caplog.records[-1])


def test_mixed_types_use_tagger_and_training_mentions(find_mentions):
    actual = find_mentions({"Bo": "PERSON", "aspirin": "DRUG"})
    assert actual == [("Ada Ash", "PERSON"), ("aspirin", "DRUG")]


def test_untyped_names_use_default_tagger_if_it_tags_them(find_mentions):
    assert find_mentions({"Ada": None, "Ely": None}) == [("Ada Ash", "PER"), ("Elyton", "LOC")]


def test_default_tagger_rejects_text_in_another_script(find_mentions, tagger):
    text = "李明出生于北京, 2019 年加入 IBM。"
    with pytest.raises(InputError, match=r"reads only English.*`ner_model`"):
        find_mentions(PERSON_AND_LOCATION, text)
    assert find_mentions(PERSON_AND_LOCATION, text, ner_model=tagger) == []


def test_ner_model_may_be_a_function(find_mentions):
    def find_spans(texts):
        return [[{"start": 13, "end": 20, "type": "drug"}] for _ in texts]

    assert find_mentions(DRUGS, ner_model=find_spans) == [("aspirin", "DRUG")]
    with pytest.raises(InputError, match="`ner_model`, for the text 'short'"):
        find_mentions(DRUGS, "short", ner_model=find_spans)
    with pytest.raises(InputError, match="each of 1 texts, found 0"):
        find_mentions(DRUGS, ner_model=lambda texts: [])


def test_gazetteer_replaces_default_sources(find_mentions):
    assert find_mentions(DRUGS, entities={"ash": "drug"}) == [("Ash", "DRUG")]


def test_tagger_with_unknown_types_requires_type_map(find_mentions, tagger, caplog):
    with pytest.raises(InputError, match=r"expected the types DISEASE, DRUG; found LOC, ORG, PER"):
        find_mentions(DRUGS, ner_model=tagger)
    actual = find_mentions(DRUGS, TEXT + " " + TEXT, ner_model=tagger, type_map={"per": "DRUG"})
    assert actual == [("Ada Ash", "DRUG"), ("Elyton", "LOC")] * 2
    assert caplog.text.count("type LOC match no rule") == 1


@pytest.mark.parametrize(
    ("first_tag", "second_tag", "type_"),
    [("PER-B", "PER-I", "PER"), ("B_PER", "E_PER", "PER"), ("B", "I", "entity")],
)
def test_tag_schemes_give_the_same_mentions(tmp_path, first_tag, second_tag, type_):
    save_tiny_tagger(tmp_path, {"ada": first_tag, "ash": second_tag, "met": "[PAD]"})
    tagger = EntityTagger.load(tmp_path, RuntimeConfig())
    (mentions,) = tagger.find_mentions(["A\u00adda Ash met Ada"])
    assert [(m.start, m.end, m.type) for m in mentions] == [(0, 8, type_), (13, 16, type_)]


def test_tagger_without_tag_names_is_rejected(tmp_path):
    config = transformers.BertConfig(num_labels=3, architectures=["BertForTokenClassification"])
    config.save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"LABEL_0.*id2label"):
        EntityTagger.load(tmp_path, RuntimeConfig())


def test_names_in_the_type_column_are_rejected(find_mentions):
    with pytest.raises(InputError, match="If those are names"):
        find_mentions({"Bo": "PER", "Ely": None}, entities={"Ash": "Ada", "Vale": "Bo"})


def test_sentence_longer_than_max_length_is_tagged_completely(find_mentions):
    assert find_mentions(PERSON_AND_LOCATION, "and " * 70 + "Ada") == [("Ada", "Peop")]


def test_mention_includes_hyphen_and_abbreviation_period(find_mentions):
    text = "Ada-Lee, Ada Ash Jr. and an Ely-born man took the Ely-Ely bus from N.M. to Ely."
    names = [name for name, _ in find_mentions(PERSON_AND_LOCATION, text)]
    assert names == ["Ada-Lee", "Ada Ash Jr.", "Ely", "Ely", "Ely", "N.M.", "Ely"]


def test_model_without_token_classification_head_is_rejected(find_mentions, encoder):
    with pytest.raises(InputError, match="does not tag tokens"):
        find_mentions(DRUGS, ner_model=encoder())


@pytest.mark.parametrize("architecture", ["bert", "roberta", "distilbert", "electra"])
def test_int8_tagger_logits_match_transformers(tmp_path, architecture):
    auto_class = transformers.AutoModelForTokenClassification
    tags = dict(enumerate(["O", "B-PER", "I-PER", "B-ORG", "I-ORG"]))
    save_tiny_encoder(tmp_path, architecture, auto_class, id2label=tags)
    model = auto_class.from_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    # Sentences of different lengths share a batch.
    all_ids = tokenizer(["ada met bo", "the person works for a firm in the town", "a"]).input_ids
    tagger = EntityTagger.load(tmp_path, RuntimeConfig(precision="int8"))
    assert tagger.backend.runtime.precision == "int8"
    sequences = [EncodedSequence(ids, [0] * len(ids), [*range(len(ids))]) for ids in all_ids]
    (all_logits,) = tagger.backend.run(sequences, ["logits"])
    for ids, logits in zip(all_ids, all_logits, strict=True):
        with torch.no_grad():
            expected = model(torch.tensor([ids])).logits[0].numpy()
        # Nonzero, because the weights are quantized.
        assert 1e-5 < np.abs(logits[: len(ids)] - expected).max() < 0.1 * expected.std()
