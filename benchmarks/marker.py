"""One few-shot run of the marker classifier, for accuracy.py."""

import torch
from baseline import BATCH_SIZE, Baseline
from preparation import sample_batches
from timing import dispatch_call

from ptr import Rules, draw_k_shot
from ptr.data.formats.records import to_input_records
from ptr.data.loading import read_input_records
from ptr.data.pairing import generate_pairs
from ptr.training.planning import compute_step_count
from ptr.training.recipes import RECIPES
from ptr.utils.file_io import write_json_lines


def train_and_predict(
    encoder: str,
    rules: str,
    train_file: str,
    test_file: str,
    output: str,
    k_shot: int,
    seed: int,
    learning_rate: float,
    step_factor: float,
) -> int:
    """Train on ptr's k-shot draw, predict `test_file`, and return the step count."""
    torch.manual_seed(seed)
    baseline = Baseline("marker", encoder, Rules.load(rules))
    examples = draw_k_shot(read_input_records(train_file), k_shot, seed, baseline.rules)
    pairs = list(generate_pairs(to_input_records(examples)))
    lengths = [len(ids) for ids, _ in baseline.encode(pairs)]
    step_count = round(step_factor * compute_step_count(RECIPES["default"], len(pairs), BATCH_SIZE))
    baseline.fit(pairs, sample_batches(lengths, BATCH_SIZE, step_count, seed), learning_rate)
    write_json_lines(
        output,
        baseline.prepare_for_inference().predict(read_input_records(test_file), skip_by_type=True),
    )
    return step_count


if __name__ == "__main__":
    dispatch_call(globals())
