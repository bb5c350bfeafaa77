"""A task: how an example becomes text pairs, and which labels it can have."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import tomli_w

from ptr.nsp.data import BLANK, NSPExample
from ptr.nsp.schema import TaskFile
from ptr.storage.model_directory import TASK_FILE
from ptr.storage.model_files import find_optional_file
from ptr.tokenization.text_pairs import TextPair
from ptr.utils.errors import (
    ArgumentError,
    InputError,
    LabelError,
    ModelError,
    RecordError,
    RulesError,
    add_error_location,
    check_version,
    suggest_closest_name,
    truncate_repr,
)
from ptr.utils.file_io import read_toml, write_text
from ptr.utils.validation import validate_table

FORMAT_VERSION = 1

_BUILT_IN_DIRECTORY = Path(__file__).with_name("tasks")
_FIELD = re.compile(r"\{(\w*)\}")
_FIELD_NAMES = ("label", "text_pair", "target")
_HAN_CHARACTER = re.compile(r"[\u4e00-\u9fff]")


@dataclass(frozen=True)
class Task:
    """The prompts and labels of a classification task. The fields are the keys of task.toml.

    Args:
        prompts: Templates that may contain {label}, {text_pair} and {target}.
        labels: Each label's words. Without these or `ranking`, an example's candidates are its
            labels.
        ranking: For prompts without {label}: the labels, from the lowest scores to the highest.
        thresholds: The log-odds between adjacent labels of `ranking`, for `model`.
        pointer: A template that follows the text in its segment.
        prompt_first: Whether the prompt is the first segment of a next-sentence head.
        soft_positions: Whether a candidate's tokens take the positions of the blank.
        model: The name or directory of the default model.
        hypotheses: Complete statements, which an entailment head reads instead of `prompts`.
    """

    prompts: Sequence[str] = ()
    labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    ranking: Sequence[str] = ()
    thresholds: Sequence[float] = ()
    pointer: str = ""
    prompt_first: bool = True
    soft_positions: bool = True
    model: str = ""
    hypotheses: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not self.prompts:
            raise RulesError('found no prompts. Add some: prompts = ["This is about {label}."].')
        prompts = [*self.prompts, *self.hypotheses]
        for name in _FIELD.findall(" ".join([*prompts, self.pointer])):
            if name not in _FIELD_NAMES:
                raise RulesError(
                    f"unknown field {{{name}}}. {suggest_closest_name(name, _FIELD_NAMES)}"
                )
        if "{label}" in self.pointer:
            raise RulesError("the pointer is the same for every label. Remove {label} from it.")
        if self.ranking and (self.labels or any("{label}" in prompt for prompt in prompts)):
            raise RulesError("a task with a ranking has no [labels] and no {label}. Remove them.")
        if not self.ranking and not all("{label}" in prompt for prompt in prompts):
            raise RulesError('every prompt needs {label}, as in "This is about {label}.".')
        if names := self.ranking or list(self.labels):
            _check_labels(names, RulesError)
        values = list(self.thresholds)
        if values and (len(values) != len(self.ranking) - 1 or values != sorted(values)):
            raise RulesError(
                "expected ascending thresholds, one between each two labels of the ranking; "
                f"found {values}."
            )

    @classmethod
    def load(cls, name_or_path: str | Path) -> Task:
        """Read a task file.

        Args:
            name_or_path: The name of a built-in task, or the path of a TOML file.

        Returns:
            The validated task.
        """
        built_in = {path.stem: path for path in sorted(_BUILT_IN_DIRECTORY.glob("*.toml"))}
        path = built_in.get(str(name_or_path), Path(name_or_path))
        if not path.is_file():
            raise RulesError(
                f"found no task file {str(path)!r}. {suggest_closest_name(str(path), built_in)}"
            )
        table = read_toml(path)
        with add_error_location(path):
            check_version("format_version", table.pop("format_version", 1), FORMAT_VERSION)
            return cls(**validate_table(TaskFile, table, RulesError).model_dump(exclude_unset=True))

    def save(self, path: Path) -> None:
        write_text(path, tomli_w.dumps({"format_version": FORMAT_VERSION, **asdict(self)}))

    def get_allowed_labels(self, example: NSPExample) -> Sequence[str]:
        if labels := self.ranking or example.candidates or list(self.labels):
            return labels
        raise RecordError("found no 'candidates'. List them, or give `labels`.", example.location)

    def resolve_label(self, example: NSPExample) -> str:
        """Return the allowed label that equals the example's, ignoring case if that is unique."""
        if (label := example.label) is None:
            raise LabelError("found no 'label'. Label every record.", example.location)
        if label in (allowed := self.get_allowed_labels(example)):
            return label
        matches = [name for name in allowed if name.casefold() == label.casefold()]
        if len(matches) != 1:
            raise LabelError(
                f"unknown label {truncate_repr(label)}. {suggest_closest_name(label, allowed)}",
                example.location,
            )
        return matches[0]

    def build_pairs(self, example: NSPExample, is_entailment: bool = False) -> list[list[TextPair]]:
        """Return, per allowed label, a pair for each prompt and word. A ranking has one list."""
        if is_entailment and example.has_blank:
            raise ModelError(
                f"filling a {BLANK} needs a model with a next-sentence head, such as "
                "google-bert/bert-base-uncased.",
                example.location,
            )
        base_pair = TextPair(
            example.text,
            "",
            example.focus_offset,
            _fill_template(self.pointer, example),
            # An entailment head takes the premise first.
            prompt_first=self.prompt_first and not is_entailment,
            soft_positions=self.soft_positions and example.has_blank,
        )
        prompts = self.hypotheses if is_entailment and self.hypotheses else self.prompts
        return [
            [
                replace(base_pair, prompt=_fill_template(prompt, example, word))
                for prompt, word in product(prompts, self.labels.get(label, [label]))
            ]
            for label in ([""] if self.ranking else self.get_allowed_labels(example))
        ]


def resolve_task(
    task: Task | str | Path | None, labels: Sequence[str] | None, template: str | None
) -> Task | None:
    """`labels` and `template` replace those of `task`, or of their language's default task."""
    if isinstance(labels, str):
        labels = [label.strip() for label in re.split("[,\uff0c]", labels) if label.strip()]
    if task is None:
        if labels is None and template is None:
            return None
        is_chinese = _HAN_CHARACTER.search("".join([*(labels or ()), template or ""]))
        task = "topics-zh" if is_chinese else "topics"
    task = task if isinstance(task, Task) else Task.load(task)
    if labels is not None:
        _check_labels(labels, ArgumentError)
        task = replace(task, labels={label: [label.replace("_", " ")] for label in labels})
    if template is not None:
        task = replace(task, prompts=[template], hypotheses=(), thresholds=())
    return task


def resolve_model_and_task(
    name: str | Path | None, task: Task | None, **hub_options: Any
) -> tuple[str | Path, Task]:
    """The model defaults to the task's, and the task to that of a fine-tuned model."""
    if task is None:
        if name is None or (path := find_optional_file(name, TASK_FILE, **hub_options)) is None:
            raise ArgumentError("expected a task. Give `task`, `labels` or a fine-tuned model.")
        return name, Task.load(path)
    if not (name or task.model):
        return Task.load("topics").model, task
    keeps_thresholds = name is None or task.model in ("", str(name))
    return name or task.model, task if keeps_thresholds else replace(task, thresholds=())


def _check_labels(names: Sequence[str], error_class: type[InputError]) -> None:
    if not 1 < len(names) == len(set(names)):
        raise error_class(f"expected two or more different labels, found {truncate_repr(names)}.")


def _fill_template(template: str, example: NSPExample, word: str = "") -> str:
    """Substitute in one pass, so that braces in an example are not read as fields."""
    values = {"label": word, "text_pair": example.text_pair, "target": example.target}

    def get_value(match: re.Match[str]) -> str:
        if (value := values[match[1]]) is None:
            raise RecordError(f"the task needs {match[1]!r}. Add it.", example.location)
        return value

    return _FIELD.sub(get_value, template)
