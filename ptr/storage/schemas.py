"""The schemas of stored JSON files. A field's alias, or else its name, is a stored key."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from ptr.utils.errors import ModelError, add_error_location, check_version
from ptr.utils.file_io import read_json, write_json
from ptr.utils.validation import validate_table

ONNX_FORMAT_VERSION = 3
RUN_FORMAT_VERSION = 3


class StoredModel(BaseModel):
    model_config = ConfigDict(
        frozen=True, validate_by_name=True, serialize_by_alias=True, defer_build=True
    )

    @classmethod
    def load(cls, path: str | Path) -> Self:
        table = read_json(path)
        with add_error_location(path):
            # A newer version may fail validation too, but its number is the useful message.
            for key in ("format_version", "graph_version"):
                if key in cls.model_fields and isinstance(table, dict) and key in table:
                    check_version(key, table[key], cls.model_fields[key].default)
            return validate_table(cls, table, ModelError, "Restore the file that ptr wrote.")

    def save(self, path: str | Path) -> None:
        write_json(path, self.model_dump())


class PairSettings(StoredModel):
    """Which pairs a joint model scores, and what it predicts for each."""

    max_distance: int | None = None
    """The most characters between a pair's mentions. None pairs the mentions of each sentence."""
    links_mentions: bool = False
    """Whether the pair head pools each entity's mentions, and scores which mentions are one."""
    is_multi_label: bool = False


class JointSettings(PairSettings):
    """`joint` in config.json and graph.json, for a model with an entity head and a pair head."""

    entity_types: list[str]
    """In the order of the weights. The empty name is for mentions without a type."""
    level_count: int = 1
    """How many mentions can overlap at one word."""
    keeps_corpus_tokens: bool = False
    """Whether the training mentions all began and ended at a space, as in a tokenized corpus."""
    prompt_margin: float = 0.0
    """The prompt rescores a pair if the pair head's two best logits are closer than this."""
    prompt_weight: float = 0.5
    """The prompt's part in the logits of such a pair."""


class OnnxSettings(StoredModel):
    """graph.json, in an export or an int8 cache."""

    rules: dict[str, Any]
    max_seq_length: int
    use_types: bool
    shares_context: bool = Field(alias="shares_text")
    mask_token: str
    unk_token: str | None
    precision: Literal["int8", "fp32"]
    prefers_int8: bool
    pair_filter: list[float] | None = Field(alias="pair_screen")
    joint: JointSettings | None = None
    uses_default_tagger: bool = True
    scores_all_pairs: bool | None = None
    graph_version: int = ONNX_FORMAT_VERSION
    digest: str = ""
    """Of tokenizer.json and the graphs."""
    source_digest: str = ""
    """In a cache, of the model's files, so that the cache is never used for other weights."""


class Augmentation(StoredModel):
    inverse_pairs: bool = False
    synthetic_negatives: Literal["none", "all", "sampled"] = "none"
    """"sampled" is for texts that also have unannotated relations, so the negatives are noisy."""


class JointPlan(PairSettings):
    """The part of a `TrainingPlan` for a model with an entity head and a pair head."""

    entity_types: list[str]
    level_count: int
    keeps_corpus_tokens: bool
    entity_learning_rate: float
    pair_learning_rate: float
    swap_probability: float
    """Of each entity's name, to be replaced with another of its type."""
    prompt_count: int
    """At most this many of a context's pairs train the prompt..."""
    prompt_probability: float
    """...and only with this probability."""
    prompt_loss_weight: float
    prompt_margin: float
    refit_epochs: int = 0
    refit_learning_rate: float = 0
    """These two train the pair head alone, once the encoder is trained."""
    temperature: float
    negative_shift: float
    """These two calibrate the model, unless a validation set refines them."""


class TrainingPlan(StoredModel):
    """training_plan.json: all that the recipe decides for one run of `PTRTrainer`."""

    format_version: int = RUN_FORMAT_VERSION
    recipe: str
    augmentation: Augmentation
    epoch_size: int
    """The number of examples that the schedule is computed for."""
    use_types: bool
    shares_context: bool
    trains_word_embeddings: bool
    uses_attention_dropout: bool
    lora_rank: int
    frozen_layers: int
    per_device_train_batch_size: int
    max_steps: int
    """Positive if it overrides `num_train_epochs`."""
    num_train_epochs: float
    learning_rate: float
    soft_learning_rate: float | None
    warmup_steps: float
    """Below 1, a fraction of the steps."""
    model_selection_steps: int | None
    """The interval between the evaluations that select the best checkpoint, if any."""
    runs_post_training: bool
    joint: JointPlan | None = None
    """If set, the examples of the schedule are contexts, not pairs."""


class RunInfo(StoredModel):
    """run.json in a checkpoint. Version 0 has no `format_version` and no `plan`."""

    format_version: int = RUN_FORMAT_VERSION
    digest: str
    world_size: int = Field(alias="ranks")
    plan: TrainingPlan | None = None
    """None for NSP and essays too."""
