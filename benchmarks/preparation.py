"""Untimed setup: the baselines' inputs, random encoders and this machine's compute-bound times."""

import timeit
from collections.abc import Callable
from itertools import batched, count, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from baseline import VERBALIZER_FILE
from onnx import TensorProto
from python_api import create_trainer
from timing import dispatch_call

from ptr import PTRModel, PTRTrainer, Rules
from ptr.backends.hardware import has_native_bf16, resolve_device
from ptr.backends.onnx.backend import create_session
from ptr.backends.onnx.builder import GraphBuilder
from ptr.data.loading import read_input_records
from ptr.data.pairing import generate_pairs
from ptr.training.sampler import PADDING_INDEX, LengthGroupedStepSampler
from ptr.utils.file_io import write_json

_ROW_COUNT, _INPUT_SIZE, _OUTPUT_SIZE = 512, 768, 3072


def write_baseline_plan(path: str, **settings: Any) -> dict[str, float]:
    """Write the examples and the schedule of ptr's recipe, in batches that suit a baseline."""
    # The baseline reads pairs, so for documents it gets the schedule of a model without heads.
    trainer = create_trainer(**settings, trains_on_pairs=True)
    dataset, batches = trainer.train_dataset, sample_baseline_batches(trainer)
    examples = [pair.to_example().to_record() for pair in dataset.pairs]
    write_json(
        path,
        {"examples": examples, "batches": batches, "learning_rate": trainer.args.learning_rate},
    )
    token_count = sum(len(dataset[index].encoded) for batch in batches for index in batch)
    # The backward pass costs twice the forward pass.
    operation_count = 3 * token_count * _count_operations_per_token(trainer.model)
    return {
        "step_count": len(batches),
        "example_count": sum(map(len, batches)),
        "compute_bound_seconds": operation_count / _measure_float_throughput(),
    }


def sample_baseline_batches(trainer: PTRTrainer) -> list[list[int]]:
    dataset, args = trainer.train_dataset, trainer.args
    lengths, probabilities = list(map(len, dataset.encoded_pairs)), dataset.sampling_probabilities
    return sample_batches(lengths, args.train_batch_size, args.max_steps, args.seed, probabilities)


def sample_batches(
    lengths: list[int],
    batch_size: int,
    step_count: int,
    seed: int,
    probabilities: np.ndarray | None = None,
) -> list[list[int]]:
    """Return the example indices of each step, grouped by length."""
    sampler = LengthGroupedStepSampler(
        lengths, batch_size, seed, count().__next__, sampling_probabilities=probabilities
    )
    batches = (batch for _ in count() for batch in batched(sampler, batch_size, strict=False))
    return [[i for i in batch if i != PADDING_INDEX] for batch in islice(batches, step_count)]


def export_to_baseline(model_directory: str, output: str, input: str) -> dict[str, Any]:
    """Save ptr's weights for the baselines, and return the compute-bound times of `input`."""
    model = PTRModel.from_pretrained(model_directory)
    model.encoder.save_pretrained(output)
    model.tokenizer.save_pretrained(output)
    torch.save(model.head.masks.state_dict(), Path(output, VERBALIZER_FILE))
    pairs = model.create_prompt_encoder().encode(list(generate_pairs(read_input_records(input))))
    scored_pairs = [pair for pair in pairs if pair.has_multiple_allowed_labels]
    token_count = sum(map(len, {pair.context_ids for pair in scored_pairs})) + sum(
        len(pair.prompt_ids) for pair in scored_pairs
    )
    operation_count = _count_operations_per_token(model)
    return {
        "pair_count": len(pairs),
        "precision": "bf16" if has_native_bf16(resolve_device()) else "fp32",
        "baseline_seconds": sum(map(len, pairs)) * operation_count / _measure_float_throughput(),
        "ptr_seconds": token_count * operation_count / _measure_int8_throughput(),
    }


def measure_throughputs() -> dict[str, float]:
    return {"float": _measure_float_throughput(), "int8": _measure_int8_throughput()}


def save_tiny_model(encoder: str, rules: str, output: str) -> None:
    save_tiny_encoder(encoder, output)
    PTRModel.from_encoder(output, Rules.load(rules)).save_pretrained(output)


def save_tiny_encoder(encoder: str, output: str) -> None:
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    save_random_encoder(encoder, output, num_hidden_layers=2, **sizes)


def save_random_encoder(encoder: str, output: str, **sizes: int) -> None:
    """Save the architecture and the tokenizer of `encoder`, with random weights."""
    config = transformers.AutoConfig.from_pretrained(encoder, **sizes)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(output)
    transformers.AutoTokenizer.from_pretrained(encoder).save_pretrained(output)


def _count_operations_per_token(model: PTRModel) -> int:
    """Only the encoder's linear layers are counted."""
    modules = model.encoder.base_model.modules()
    return 2 * sum(each.weight.numel() for each in modules if isinstance(each, torch.nn.Linear))


def _measure_throughput(multiply: Callable[[], object]) -> float:
    """Return the operations per second of a matrix multiplication."""
    seconds = min(timeit.repeat(multiply, number=20, repeat=10)) / 20
    return 2 * _ROW_COUNT * _INPUT_SIZE * _OUTPUT_SIZE / seconds


def _measure_float_throughput() -> float:
    device = resolve_device()
    dtype = torch.bfloat16 if has_native_bf16(device) else torch.float32
    left, right = (
        torch.randn(size, _INPUT_SIZE, dtype=dtype, device=device)
        for size in (_ROW_COUNT, _OUTPUT_SIZE)
    )
    return _measure_throughput(lambda: (left @ right.T)[0, 0].item())


def _measure_int8_throughput() -> float:
    builder = GraphBuilder()
    left = builder.add_input("left", _ROW_COUNT, _INPUT_SIZE, dtype=TensorProto.UINT8)
    product = builder.MatMulInteger(left, np.ones((_INPUT_SIZE, _OUTPUT_SIZE), np.int8))
    builder.add_output(
        "first_row", builder.Cast(builder.Gather(product, 0), to=TensorProto.FLOAT), _OUTPUT_SIZE
    )
    session = create_session(builder.model.SerializeToString(), torch.get_num_threads())
    inputs = {left: np.ones((_ROW_COUNT, _INPUT_SIZE), np.uint8)}
    return _measure_throughput(lambda: session.run(None, inputs))


if __name__ == "__main__":
    dispatch_call(globals())
