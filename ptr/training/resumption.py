"""What a resumed run of `PTRTrainer` takes from its checkpoint, and how it is matched to it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from safetensors import safe_open

from ptr.rules import Rules
from ptr.schema.documents import CandidatePair
from ptr.storage.checkpoints import format_digest_record
from ptr.storage.model_directory import RUN_FILE
from ptr.storage.schemas import Augmentation, RunInfo
from ptr.training.context_dataset import ContextDataset
from ptr.training.dataset import RelationDataset
from ptr.training.planning import resolve_augmentation
from ptr.training.recipes import Recipe


@dataclass(frozen=True)
class ResumedSettings:
    """The optimizer state and the data position fit only the settings that a run began with."""

    augmentation: Augmentation
    lora_rank: int
    frozen_layers: int
    is_joint: bool = False


def is_joint_run(checkpoint: Path) -> bool:
    plan = RunInfo.load(checkpoint / RUN_FILE).plan
    return bool(plan and plan.joint)


def load_resumed_settings(
    checkpoint: Path,
    recipe: Recipe,
    pairs: Sequence[CandidatePair],
    rules: Rules,
    explicit_frozen_layers: int,
) -> ResumedSettings:
    if plan := RunInfo.load(checkpoint / RUN_FILE).plan:
        return ResumedSettings(
            plan.augmentation, plan.lora_rank, plan.frozen_layers, bool(plan.joint)
        )
    # Version 0 has no plan. It compared label counts exactly, and its weights show any LoRA.
    exact = replace(recipe, count_tolerance=0, balance_tolerance=0, negligible_negative_fraction=0)
    augmentation = resolve_augmentation(exact, pairs, rules)
    ranks_by_name: dict[str, int] = {}
    for path in checkpoint.glob("*.safetensors"):
        with safe_open(path, "numpy") as file:
            names = (name for name in file.keys() if name.endswith("lora_up"))  # noqa: SIM118
            ranks_by_name |= {name: file.get_slice(name).get_shape()[1] for name in names}
    if not ranks_by_name:
        return ResumedSettings(augmentation, 0, explicit_frozen_layers)
    layers = (int(part) for name in ranks_by_name for part in name.split(".") if part.isdigit())
    return ResumedSettings(augmentation, max(ranks_by_name.values()), min(layers))


def iter_digest_inputs(rules: Rules, dataset: RelationDataset | ContextDataset) -> Iterator[str]:
    yield repr(json.dumps(rules.to_dict(), sort_keys=True))
    yield repr(rules.labels)
    if isinstance(dataset, ContextDataset):
        yield from dataset.iter_digest_inputs()
        return
    for pair in dataset.encoded_pairs:
        yield format_digest_record(
            "Prompt",
            input_ids=list(pair.input_ids),
            mask_positions=list(pair.mask_positions),
            allowed_labels=pair.label_mask,
            shared_length=len(pair.shared_ids),
            mentions=pair.mention_positions,
        )
    yield from (repr(dataset.label_ids[pair.labels[0]]) for pair in dataset.pairs)
