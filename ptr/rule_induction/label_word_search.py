"""Automatic prompts: a masked language model selects each rule's words from its examples."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from more_itertools import map_reduce
from tqdm.auto import tqdm

from ptr.backends.hardware import autocast, resolve_device, resolve_float_precision
from ptr.batching import pad_pairs
from ptr.data.languages import find_dominant_language, measure_languages
from ptr.data.segmentation import find_sentence_index, split_sentences
from ptr.modeling import PTRModel
from ptr.modeling.model import to_tensors
from ptr.rule_induction.wording import get_wording
from ptr.rules import Rules
from ptr.schema.documents import Example
from ptr.utils.errors import ModelError

_MAX_EXAMPLES_PER_LABEL = 12
_MASK_COUNTS = {"subject": 1, "object": 1, "predicate": 3, "topic": 1}
"""The sub-prompts of drafted templates, in the order in which they are filled."""
_NEGATIONS = ("never", "no", "not")
_CONTRAST_WEIGHT = 0.3
"""Penalizes a word that is also probable under the other labels."""


@dataclass
class _SearchState:
    """One label's prompts, whose masks are filled one at a time."""

    batch: dict[str, torch.Tensor]
    entity_words: set[str]
    """Excluded, because the model tends to copy them."""
    words: dict[int, str] = field(default_factory=dict)

    def fill_mask(self, mask_index: int, word: str, token_id: int) -> None:
        self.words[mask_index] = word
        self.batch["input_ids"].scatter_(1, self.batch["mask_positions"][:, [mask_index]], token_id)


def search_label_words(rules: Rules, examples: Sequence[Example], encoder: str | Path) -> Rules:
    """Return drafted `rules` with the words of `encoder`. The negative rule is unchanged."""
    mask_counts = {name: count for name, count in _MASK_COUNTS.items() if name in rules.mask_counts}
    language = find_dominant_language(measure_languages(example.text for example in examples))
    template = get_wording(language).cloze_template if rules.has_entity_fields else rules.template
    model = _create_cloze_model(template, mask_counts, encoder)
    mask_names = model.rules.mask_names
    order = [index for name in mask_counts for index, each in enumerate(mask_names) if each == name]
    states = dict(_create_search_states(model, rules, examples))
    vocabulary = _build_word_vocabulary(model)
    used_sequences = [rules.get_label_words(rules.negative)] if rules.negative else []
    # `disable=None` hides the bar unless stderr is a terminal.
    for index in tqdm(order, unit="mask", leave=False, disable=None):
        scores = torch.stack([_score_tokens(model, state, index) for state in states.values()])
        rankings = (scores - _CONTRAST_WEIGHT * scores.logsumexp(0)).argsort(descending=True)
        for state, ranking in zip(states.values(), rankings, strict=True):
            phrase = {word for i, word in state.words.items() if mask_names[i] == mask_names[index]}
            for token_id in filter(vocabulary.__contains__, ranking.tolist()):
                word = vocabulary[token_id]
                words = [word for _, word in sorted((state.words | {index: word}).items())]
                if word not in phrase | state.entity_words and words not in used_sequences:
                    state.fill_mask(index, word, token_id)
                    used_sequences += [words] if len(words) == len(mask_names) else []
                    break
            else:
                raise ModelError(
                    "the vocabulary has too few single-token words. Omit `model`.", encoder
                )
    entries = dict(rules.to_dict()["rules"])
    for label, state in states.items():
        entries[label] = entries[label] | {
            name: " ".join(word for index, word in state.words.items() if mask_names[index] == name)
            for name in mask_counts
        }
    return Rules(rules.to_dict() | {"rules": entries})


def _create_cloze_model(
    template: str, mask_counts: dict[str, int], encoder: str | Path
) -> PTRModel:
    """The placeholder rules only determine the number of masks."""
    entries = {
        label: {name: f"{label} " * count for name, count in mask_counts.items()} for label in "ab"
    }
    placeholder_rules = Rules({"template": template, "rules": entries})
    return PTRModel.from_encoder(encoder, placeholder_rules).to(resolve_device())


def _create_search_states(
    model: PTRModel, rules: Rules, examples: Sequence[Example]
) -> Iterator[tuple[str, _SearchState]]:
    examples_by_label = map_reduce(examples, lambda example: example.relation)
    for label in rules.relations:
        count = min(len(examples_by_label[label]), _MAX_EXAMPLES_PER_LABEL)
        sampled = random.Random(label).sample(examples_by_label[label], count)
        sample = [_crop_text(example).to_pair() for example in sampled]
        names = " ".join(
            p.context.text[m.start : m.end] for p in sample for m in p.mentions.values()
        )
        encoded = model.create_prompt_encoder().encode(sample)
        batch = to_tensors(pad_pairs(encoded, model.tokenizer.pad_token_id))
        yield label, _SearchState(batch, {*names.split()})


def _crop_text(example: Example) -> Example:
    """Keep the sentences from one mention to the other, since the text may be a document."""
    if not (example.subject and example.object):
        return example
    offsets = *example.subject.offsets, *example.object.offsets
    sentences = split_sentences(example.text, [example.subject.offsets, example.object.offsets])
    start = sentences[find_sentence_index(sentences, min(offsets))][0]
    end = sentences[find_sentence_index(sentences, max(offsets) - 1)][1]
    subject, object_ = example.subject.shift(-start), example.object.shift(-start)
    return replace(example, text=example.text[start:end], subject=subject, object=object_)


def _build_word_vocabulary(model: PTRModel) -> dict[int, str]:
    """Return the lowercase single-token words, except negations, by token id."""
    tokenizer = model.tokenizer
    texts = tokenizer.batch_decode([[id_] for id_ in range(tokenizer.vocab_size)])
    words = sorted({word for text in texts if (word := text.strip()).isalpha()})
    words = [word for word in words if word == word.lower() and word not in _NEGATIONS]
    ids = tokenizer([f" {word}" for word in words], add_special_tokens=False)["input_ids"]
    return {tokens[0]: word for word, tokens in zip(words, ids, strict=True) if len(tokens) == 1}


@torch.no_grad()
def _score_tokens(model: PTRModel, state: _SearchState, mask_index: int) -> torch.Tensor:
    """Return each token's mean log-probability at a mask."""
    batch = {name: value.to(model.device) for name, value in state.batch.items()}
    decoder = model.encoder.get_output_embeddings()
    embeddings = model.get_input_embeddings()(batch["input_ids"])
    with autocast(
        model.device, resolve_float_precision(model.config.encoder, model.device, "auto")
    ):
        mask_states = model.adapter.compute_mask_states(
            embeddings, batch["attention_mask"], batch["mask_positions"]
        )
    logits = torch.nn.functional.linear(
        mask_states[:, mask_index].float(), decoder.weight, decoder.bias
    )
    return logits.log_softmax(-1).mean(0)
