"""The essay tables of docs/benchmarks.md: speed, agreement and off-topic detection."""

import argparse
import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import batched

import torch
from sklearn.metrics import roc_auc_score
from tables import Rows, print_table
from timing import time_call

from ptr.backends.hardware import has_native_bf16, resolve_device
from ptr.essay import EssayScorer
from ptr.essay.data import Essay, read_essays
from ptr.essay.metrics import collect_ratings, compute_agreement
from ptr.essay.model import EssayModel

BATCH_SIZE = 8


def compute_off_topic_auc(scorer: EssayScorer, essays: Sequence[Essay]) -> float:
    """Score each essay with its own prompt, and with that of another essay."""
    generator = random.Random(0)
    mismatched = [
        replace(
            essay, prompt=generator.choice([e.prompt for e in essays if e.prompt != essay.prompt])
        )
        for essay in essays
    ]
    probabilities = [
        prediction["off_topic"] for prediction in scorer.predict([*essays, *mismatched])
    ]
    return roc_auc_score([0] * len(essays) + [1] * len(essays), probabilities)


@torch.inference_mode()
def run_baseline(model: EssayModel, essays: Sequence[Essay]) -> None:
    """The same encoder on the same windows, sorted by length. The heads' cost is negligible."""
    essay_windows = model.create_window_encoder().encode(essays)
    input_ids = sorted((w.input_ids for windows in essay_windows for w in windows), key=len)
    for batch in batched(input_ids, BATCH_SIZE, strict=False):
        inputs = model.tokenizer.pad({"input_ids": batch}, return_tensors="pt").to(model.device)
        model.encoder(**inputs).last_hidden_state.mean(1).cpu()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="the output directory of essay train")
    parser.add_argument("--test_file", required=True)
    arguments, device = parser.parse_args(), resolve_device()
    float_precision = "bf16" if has_native_bf16(device) else "fp32"
    table: Rows = {}
    for name, precision in {
        f"ptr, `--precision {float_precision}`": float_precision,
        "ptr": "auto",
    }.items():
        scorer = EssayScorer.from_pretrained(arguments.model, precision=precision)
        essays = read_essays(arguments.test_file, scorer.columns)
        scorer.predict(essays[:BATCH_SIZE])
        seconds, predictions = time_call(partial(scorer.predict, essays))
        ratings = collect_ratings(zip(essays, predictions, strict=True), scorer.scales, 0)
        table[name] = {
            "call s": seconds,
            "QWK, %": [100 * (compute_agreement(ratings)["qwk"] or 0)],
        }
    model = EssayModel.from_pretrained(arguments.model)
    # ptr replaces the attention implementation on load, except NEZHA's.
    if model.config.encoder.model_type != "nezha":
        model.encoder.set_attn_implementation("sdpa")
    model.encoder.to(device, torch.bfloat16 if float_precision == "bf16" else torch.float32)
    run_baseline(model, essays[:BATCH_SIZE])
    table["transformers"] = {"call s": time_call(partial(run_baseline, model, essays))[0]}
    print_table(f"{len(essays)} essays", table)
    print(f"\nOff-topic AUC: {compute_off_topic_auc(scorer, essays):.3f}")


if __name__ == "__main__":
    main()
