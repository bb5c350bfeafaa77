"""The measurements of ptr's Python API, for speed.py."""

from typing import Any

from timing import dispatch_call, measure_median_latency, time_call

import ptr
from ptr.data.loading import read_input_records
from ptr.utils.file_io import write_json_lines


def time_inference(method: str, model: str, input: str, output: str) -> float:
    predict = getattr(ptr.RelationExtractor.from_pretrained(model), method)
    return time_call(lambda: write_json_lines(output, predict(read_input_records(input))))[0]


def measure_latency(method: str, model: str, input: str) -> float:
    return measure_median_latency(
        getattr(ptr.RelationExtractor.from_pretrained(model), method), input
    )


def create_trainer(
    encoder: str,
    rules: str,
    train_file: str,
    output: str,
    seed: int,
    k_shot: int | None,
    trains_on_pairs: bool = False,
) -> ptr.PTRTrainer:
    model = ptr.PTRModel.from_encoder(encoder, ptr.Rules.load(rules))
    examples = ptr.load_examples(train_file)
    if trains_on_pairs and "entities" in examples.column_names:
        model.set_shares_context(True)
    if k_shot:
        examples = ptr.draw_k_shot(examples, k_shot, seed, model.rules)
    return ptr.PTRTrainer(model, ptr.PTRArguments(output, seed=seed), examples)


def time_training(**settings: Any) -> float:
    trainer = create_trainer(**settings)
    return time_call(trainer.train)[0] + time_call(trainer.save_model)[0]


if __name__ == "__main__":
    dispatch_call(globals())
