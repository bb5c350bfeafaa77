"""The baselines of docs/benchmarks.md, written with transformers. ptr only reads the files.

"transformers" has ptr's prompts and loss, length-sorted batches, SDPA, a fused optimizer and the
fastest native precision. "padded" is the same, padded to 512 tokens in fp32. "marker" is the typed
entity marker classifier (Zhou and Chen 2021), or a first-token classifier if there are no entities.
"""

import time
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any

import torch
from timing import dispatch_call, measure_median_latency, time_call
from torch import nn
from transformers import (
    AutoModel,
    AutoModelForMaskedLM,
    AutoTokenizer,
    get_linear_schedule_with_warmup,
)

from ptr import Rules
from ptr.backends.hardware import has_native_bf16, resolve_device
from ptr.data.formats.records import RawRecords, to_input_records
from ptr.data.loading import read_input_records
from ptr.data.pairing import generate_pairs
from ptr.rules.template import TemplateSegment
from ptr.schema.documents import CandidatePair
from ptr.utils.file_io import read_json, write_json_lines

type EncodedInput = tuple[list[int], list[int]]
"""The token ids, and the positions that the head reads."""

BATCH_SIZE = 16
"""No slower than 32, and faster than 64."""
DEVICE = resolve_device()
VERBALIZER_FILE = "verbalizer.pt"
_MARKERS = (("@", "*"), ("#", "^"))
"""The entity marker and the type marker of the subject, and of the object."""


class Baseline(nn.Module):
    head: Any
    label_word_indices: torch.Tensor

    def __init__(self, system: str, name_or_path: str, rules: Rules) -> None:
        super().__init__()
        self.system, self.rules = system, rules
        self.uses_bf16 = system != "padded" and has_native_bf16(DEVICE)
        self.head_file = "marker.pt" if system == "marker" else VERBALIZER_FILE
        self.tokenizer = AutoTokenizer.from_pretrained(name_or_path)
        self.encoder = AutoModelForMaskedLM.from_pretrained(
            name_or_path, attn_implementation="sdpa"
        )
        hidden_size = self.encoder.config.hidden_size
        if system == "marker":
            output_layer = nn.Linear(hidden_size, len(rules.labels))
            self.head = nn.Sequential(
                nn.Linear((1 + rules.has_entity_fields) * hidden_size, hidden_size),
                nn.ReLU(),
                nn.Dropout(0.1),
                output_layer,
            )
        else:
            self.head = nn.ModuleList(map(self._create_word_layer, rules.mask_words))
            indices = [
                list(map(list.index, rules.mask_words, rules.get_label_words(label), strict=True))
                for label in rules.labels
            ]
            self.register_buffer("label_word_indices", torch.tensor(indices).T)
        if (head_path := Path(name_or_path, self.head_file)).exists():
            self.head.load_state_dict(torch.load(head_path))
        self.to(DEVICE)

    def _create_word_layer(self, words: list[str]) -> nn.Linear:
        layer = nn.Linear(self.encoder.config.hidden_size, len(words))
        ids = self.tokenizer([f" {word}" for word in words], add_special_tokens=False).input_ids
        layer.load_state_dict(
            {
                name: torch.stack([parameter[word_ids].mean(0) for word_ids in ids])
                for name, parameter in self.encoder.get_output_embeddings().named_parameters()
            }
        )
        return layer

    def prepare_for_inference(self) -> Baseline:
        if self.uses_bf16:
            self.encoder.bfloat16()
        return self.eval()

    def encode(self, pairs: Sequence[CandidatePair]) -> list[EncodedInput]:
        if self.system == "marker":
            texts, marker_offsets = zip(*map(_insert_markers, pairs), strict=True)
            encoded = self.tokenizer(list(texts), truncation=True)
            positions = [
                [encoded.char_to_token(index, offset) or 0 for offset in offsets] or [0]
                for index, offsets in enumerate(marker_offsets)
            ]
        else:
            encoded = self.tokenizer([self._render_prompt(p.get_template_fields()) for p in pairs])
            positions = [
                [index for index, id_ in enumerate(ids) if id_ == self.tokenizer.mask_token_id]
                for ids in encoded.input_ids
            ]
        return list(zip(encoded.input_ids, positions, strict=True))

    def _render_prompt(self, fields: dict[str, str]) -> str:
        def render_segment(segment: TemplateSegment) -> str:
            if segment.kind == "sub_prompt":
                return self.tokenizer.mask_token * self.rules.mask_counts[segment.value]
            if segment.kind == "field":
                return segment.leading_space + fields.get(segment.value, segment.fallback)
            return segment.value

        return "".join(map(render_segment, self.rules.segments))

    def forward(self, inputs: list[EncodedInput]) -> tuple[Any, list[torch.Tensor]]:
        """Return the label logits, and each mask's word logits."""
        ids, positions = zip(*inputs, strict=True)
        padding = {"padding": "max_length", "max_length": 512} if self.system == "padded" else {}
        batch = self.tokenizer.pad({"input_ids": list(ids)}, return_tensors="pt", **padding)
        features = self.encoder.base_model(**batch.to(DEVICE)).last_hidden_state.take_along_dim(
            torch.tensor(positions, device=DEVICE)[..., None], dim=1
        )
        if self.system == "marker":
            return self.head(features.flatten(1).float()), []
        lm_head = self.encoder.lm_head
        features = lm_head.layer_norm(nn.functional.gelu(lm_head.dense(features))).float()
        with torch.autocast(DEVICE.type, enabled=False):
            word_logits = [
                layer(each) for layer, each in zip(self.head, features.unbind(1), strict=True)
            ]
        masks = zip(word_logits, self.label_word_indices, strict=True)
        return sum(logits[:, indices] for logits, indices in masks), word_logits

    @torch.inference_mode()
    def predict(
        self, records: RawRecords, skip_by_type: bool = False, batch_size: int = BATCH_SIZE
    ) -> list[dict[str, Any]]:
        pairs, labels = list(generate_pairs(to_input_records(records))), self.rules.labels
        label_masks = {
            types: [self.rules[label].allows_types(*types) for label in labels]
            for types in {pair.types for pair in pairs}
        }
        pairs = [pair for pair in pairs if not skip_by_type or sum(label_masks[pair.types]) > 1]
        inputs = self.encode(pairs) if pairs else []
        predictions: dict[int, dict[str, Any]] = {}
        order = sorted(range(len(inputs)), key=lambda index: -len(inputs[index][0]))
        for batch in batched(order, batch_size, strict=False):
            logits = self([inputs[index] for index in batch])[0].cpu()
            is_allowed = torch.tensor([label_masks[pairs[index].types] for index in batch])
            scores, ids = logits.float().masked_fill(~is_allowed, -torch.inf).softmax(1).max(1)
            for index, label_id, score in zip(batch, ids.tolist(), scores.tolist(), strict=True):
                predictions[index] = {"relation": labels[label_id], "score": score}
        return [{"id": pair.id, **predictions[index]} for index, pair in enumerate(pairs)]

    def fit(
        self, pairs: Sequence[CandidatePair], batches: list[list[int]], learning_rate: float
    ) -> None:
        """Take one optimizer step for each batch of indices into `pairs`."""
        inputs = self.train().encode(pairs)
        labels = torch.tensor([self.rules.labels.index(p.labels[0]) for p in pairs], device=DEVICE)
        groups = [
            {
                "params": [each for each in self.parameters() if (each.ndim > 1) == has_decay],
                "weight_decay": 0.01 * has_decay,
            }
            for has_decay in (True, False)
        ]
        optimizer = torch.optim.AdamW(groups, learning_rate, eps=1e-6, fused=True)
        scheduler = get_linear_schedule_with_warmup(optimizer, len(batches) // 10, len(batches))
        for batch in batches:
            with torch.autocast(DEVICE.type, torch.bfloat16, enabled=self.uses_bf16):
                label_logits, word_logits = self([inputs[index] for index in batch])
            loss = nn.functional.cross_entropy(label_logits.float(), labels[batch])
            for mask_index, logits in enumerate(word_logits):
                loss += nn.functional.cross_entropy(
                    logits, self.label_word_indices[mask_index, labels[batch]]
                )
            loss.backward()
            nn.utils.clip_grad_norm_(self.parameters(), 1.0, foreach=True)
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()

    def save(self, directory: str) -> None:
        self.encoder.save_pretrained(directory)
        self.tokenizer.save_pretrained(directory)
        torch.save(self.head.state_dict(), Path(directory, self.head_file))


def _insert_markers(pair: CandidatePair) -> tuple[str, list[int]]:
    """Return the text with markers, and the offsets of the subject's and the object's first."""
    if not pair.mentions:
        return pair.context.text, []
    insertions = []
    for mention, (marker, type_marker) in zip(pair.mentions.values(), _MARKERS, strict=True):
        type_ = f"{type_marker} {mention.type.lower()} {type_marker} " if mention.type else ""
        insertions += [(mention.start, 1, f"{marker} {type_}"), (mention.end, 0, f" {marker}")]
    text, previous_offset, marker_offsets = "", 0, {}
    for offset, is_start, insertion in sorted(insertions):
        text, previous_offset = text + pair.context.text[previous_offset:offset], offset
        if is_start:
            marker_offsets[insertion[0]] = len(text)
        text += insertion
    return text + pair.context.text[previous_offset:], [marker_offsets["@"], marker_offsets["#"]]


def time_inference(system: str, model: str, rules: str, input: str, output: str) -> float:
    baseline = Baseline(system, model, Rules.load(rules)).prepare_for_inference()
    records = read_input_records(input)
    return time_call(lambda: write_json_lines(output, baseline.predict(records)))[0]


@torch.inference_mode()
def time_encoder_pass(encoder: str, input: str) -> float:
    """One pass over each text, without any head: the least that a one-pass extractor costs."""
    dtype = torch.bfloat16 if has_native_bf16(DEVICE) else torch.float32
    options = {"dtype": dtype, "attn_implementation": "sdpa", "add_pooling_layer": False}
    model = AutoModel.from_pretrained(encoder, **options).to(DEVICE)
    tokenizer = AutoTokenizer.from_pretrained(encoder)

    def encode() -> None:
        ids = tokenizer([record.text for record in read_input_records(input, True)]).input_ids
        for batch in batched(sorted(ids, key=len, reverse=True), BATCH_SIZE, strict=False):
            inputs = tokenizer.pad({"input_ids": list(batch)}, return_tensors="pt")
            model(**inputs.to(DEVICE)).last_hidden_state.cpu()

    return time_call(encode)[0]


def measure_latency(system: str, model: str, rules: str, input: str) -> float:
    baseline = Baseline(system, model, Rules.load(rules)).prepare_for_inference()
    return measure_median_latency(lambda record: baseline.predict([record]), input)


def time_training(
    system: str,
    encoder: str,
    rules: str,
    plan_file: str,
    output: str,
    seed: int,
    sample_size: int = 0,
) -> float:
    """Train on ptr's examples and schedule, or for one step on `sample_size` examples."""
    torch.manual_seed(seed)
    baseline, plan = Baseline(system, encoder, Rules.load(rules)), read_json(plan_file)
    start = time.perf_counter()
    batches = [plan["batches"][0][:sample_size]] if sample_size else plan["batches"]
    baseline.fit(
        list(generate_pairs(to_input_records(plan["examples"]))), batches, plan["learning_rate"]
    )
    seconds = time.perf_counter() - start
    if not sample_size:
        baseline.save(output)
    return seconds


if __name__ == "__main__":
    dispatch_call(globals())
