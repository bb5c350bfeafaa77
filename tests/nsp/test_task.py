import pytest

from ptr import InputError
from ptr.nsp import Task
from ptr.nsp.data import NSPExample, to_examples
from ptr.nsp.task import resolve_task
from tests.support import ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "ptr/nsp/tasks").iterdir()), ids=lambda p: p.stem)
def test_built_in_task_round_trips(path, tmp_path):
    task = Task.load(path.stem)
    task.save(tmp_path / "task.toml")
    for example in to_examples({"text": "a", "text_pair": "b", "target": "a", "candidates": "c|d"}):
        assert Task.load(tmp_path / "task.toml").build_pairs(example) == task.build_pairs(example)


def test_label_language_selects_default_model():
    english, chinese = (resolve_task(None, labels, None) for labels in ("a, b_c", "体育\uff0c财经"))
    assert (english.labels, list(chinese.labels)) == (
        {"a": ["a"], "b_c": ["b c"]},
        ["体育", "财经"],
    )
    assert ("uncased" in english.model, "chinese" in chinese.model) == (True, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('prompt = "{label}"', "Did you mean 'prompts'"),
        ('model = "x"', "no prompts"),
        ('prompts = "{lable}"', "Did you mean 'label'"),
        ('prompts = "a"', "every prompt needs {label}"),
        ('prompts = "{label}"\nprompt_first = "no"', "true or false"),
        ("prompts = [1]", "'prompts' must be a list of strings"),
        ('prompts = "{label}"\nlabels = { a = 1 }', "must be a [labels] table"),
        ('prompts = "a"\nthresholds = ["1"]', "must be a list of numbers"),
        ("format_version = 99\nnew_key = 1", "Upgrade ptr"),
        ('prompts = "a"\nranking = ["x", "x"]', "different labels"),
        ('prompts = "a"\nranking = ["x", "y"]\nthresholds = [1, 2]', "ascending thresholds"),
    ],
)
def test_invalid_task_file_is_rejected(tmp_path, text, message):
    (tmp_path / "task.toml").write_text(text)
    with pytest.raises(InputError, match=r"task\.toml") as error:
        Task.load(tmp_path / "task.toml")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "a [BLANK] [BLANK]", "candidates": ["x"]}, "expected one"),
        ({"text": "a", "target": {"start": 0, "end": 9}}, "outside its text"),
        ({"text": "a", "candidates": ["x", "y"]}, "needs 'target'"),
        ({"text": "a", "target": "a"}, "no 'candidates'"),
    ],
)
def test_invalid_record_is_rejected(record, message):
    with pytest.raises(InputError, match=f"example 0: .*{message}"):
        Task.load("senses").build_pairs(*to_examples(record))


def test_entailment_uses_hypotheses_unless_template_is_given():
    example = NSPExample("0", "a text")
    for template, expected in [(None, "This text is about a."), ("On {label}", "On a")]:
        first, _ = resolve_task(None, ["a", "b"], template).build_pairs(example, is_entailment=True)
        assert [pair.prompt for pair in first] == [expected]


def test_task_file_scalars_become_lists(tmp_path):
    (tmp_path / "task.toml").write_text('prompts = "{label}"\nlabels = { a = "x", b = [] }')
    assert Task.load(tmp_path / "task.toml") == Task(["{label}"], {"a": ["x"], "b": ["b"]})
