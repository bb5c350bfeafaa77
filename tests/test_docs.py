"""The manual's examples run, its links resolve, and its references are complete.

A page's blocks run in order, in one directory and one Python namespace:

- A `python` block must print, and no printed value may be empty.
- Each command of a `bash` block must write its output paths, or else standard output.
- A block after prose that ends with "`NAME`:" is written to the file NAME.
- A `text` block directly after another block is expected in that block's standard output.
"""

import ast
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Sized
from functools import reduce
from inspect import Parameter, signature
from itertools import pairwise
from pathlib import Path
from types import ModuleType

import onnx
import pytest

import ptr
import ptr.essay
import ptr.nsp
import ptr.server
from ptr.cli import main
from ptr.training.recipes import JointRecipe
from tests.docs_support import (
    create_workspace,
    find_link_targets,
    parse_code_blocks,
    parse_sections,
    read_page,
)
from tests.support import ROOT, override_recipe

PAGES = ["README.md", *sorted(p.relative_to(ROOT).as_posix() for p in ROOT.glob("docs/**/*.md"))]
COMMAND_REFERENCE = "docs/reference/commands.md"
PYTHON_REFERENCE = "docs/reference/python-api.md"
PUBLIC_MODULES = {
    name: module
    for module in (ptr, ptr.nsp, ptr.essay, ptr.server)
    for name in sorted(module.__all__)
}

# A block that installs, launches several processes, or needs a full corpus (DATA) or a licensed
# one (TACRED). tests/server covers the service, and tests/integrations runs the block for Ray.
EXCLUDED_BLOCK = re.compile(
    r"^make |\bpip install|--num_processes|\bDATA\b|--tacred_dir|^ptr-re serve|^curl |import ray"
)
COMMAND_PREFIXES = (["ptr-re"], ["accelerate", "launch", "-m", "ptr"])
OUTPUT_FLAGS = ("--output", "--output_dir", "--html")


def is_runnable(block):
    return block.language in ("bash", "python") and not EXCLUDED_BLOCK.search(block.source)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return create_workspace(tmp_path_factory.mktemp("workspace"))


def run_command(argv):
    """Run a ptr command or a converter script in this process, and return its exit status."""
    try:
        for prefix in COMMAND_PREFIXES:
            if argv[: len(prefix)] == prefix:
                return main(argv[len(prefix) :])
        assert argv[0] == "python", f"unsupported command: {shlex.join(argv)}"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", argv[1:])
            patch.syspath_prepend((ROOT / argv[1]).parent)
            runpy.run_path(str(ROOT / argv[1]), run_name="__main__")
    except SystemExit as system_exit:
        return system_exit.code
    return 0


def run_bash_block(block, capsys):
    block_output = ""
    for line in block.source.replace("\\\n", " ").splitlines():
        argv = shlex.split(line, comments=True)
        if argv[0] in ("mkdir", "cp"):
            subprocess.run(argv, check=True)
            continue
        exit_status = run_command(argv)
        stdout, stderr = capsys.readouterr()
        assert exit_status == 0, f"{line}\n{stderr}"
        output_paths = [Path(value) for flag, value in pairwise(argv) if flag in OUTPUT_FLAGS]
        for path in output_paths:
            assert any(path.iterdir()) if path.is_dir() else path.stat().st_size, line
        assert output_paths or stdout.strip(), line
        block_output += stdout
    return block_output


def run_python_block(block, page, namespace, capsys):
    printed_values = []

    def record_print(*values):
        printed_values.extend(values)
        print(*values)

    namespace["print"] = record_print
    # Leading newlines make tracebacks show the page's line numbers.
    exec(compile("\n" * block.line_number + block.source, ROOT / page, "exec"), namespace)
    assert printed_values
    for value in printed_values:
        assert value is not None
        assert not isinstance(value, Sized) or len(value) > 0
    return capsys.readouterr().out


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(map(is_runnable, parse_code_blocks(page)))]
)
def test_examples_run(page, workspace, tmp_path, monkeypatch, capsys, subtests):
    # After a few steps on a random encoder, `extract` must still have output.
    joint = JointRecipe(contexts_per_root=1, negative_shift=-50)
    override_recipe(monkeypatch, joint=joint, min_steps=2, min_epochs=1, examples_per_root=1)
    monkeypatch.setattr("ptr.joint.tags.MIN_SPAN_PROBABILITY", 0.01)
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "workspace"))
    # As in a script, a worker process finds a block's functions through their module.
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    namespace, stdout = vars(module), ""
    for block in parse_code_blocks(page):
        with subtests.test(line=block.line_number):
            if block.file_name:
                Path(block.file_name).write_text(block.source, encoding="utf-8")
            elif block.language == "text" and not block.preceding_text:
                assert block.source in stdout
            elif block.language == "python" and is_runnable(block):
                stdout = run_python_block(block, page, namespace, capsys)
            elif is_runnable(block):
                stdout = run_bash_block(block, capsys)


@pytest.mark.parametrize("page", PAGES)
def test_data_blocks_load(page, tmp_path):
    blocks = parse_code_blocks(page)
    for index, block in enumerate(blocks):
        assert block.language in ("bash", "python", "text", "json", "toml"), block
        path = tmp_path / f"{block.line_number}.{block.language}"
        path.write_text(block.source, encoding="utf-8")
        if block.language == "toml":
            is_task = "prompts" in tomllib.loads(block.source)
            assert (ptr.nsp.Task if is_task else ptr.Rules).load(path).labels
        elif block.language == "json":
            records = [json.loads(line) for line in block.source.splitlines()]
            if block.file_name:
                # `test_examples_run` loads it, through the example that names it.
                later_blocks = filter(is_runnable, blocks[index + 1 :])
                assert any(block.file_name in later.source for later in later_blocks), block
            else:
                assert len(ptr.load_examples(path)) == len(records)


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    for target in find_link_targets("".join(parse_sections(page).values())):
        if target.startswith("https://"):
            continue
        relative_path, _, anchor = target.partition("#")
        path = (ROOT / page).parent / relative_path if relative_path else ROOT / page
        assert path.is_file(), target
        assert not anchor or anchor in parse_sections(path), target


def test_readme_links_to_every_page():
    assert set(PAGES[1:]) <= set(find_link_targets(read_page("README.md")))


def find_flags(text):
    return set(re.findall(r"(?<![\w-])--\w+", text)) - {"--help"}


def collect_help_flags(run_cli, *command):
    """Return the flags in the --help of `command` and of its subcommands, by command."""
    help_text = run_cli(*command, "--help").out
    flags_by_command = {command: find_flags(help_text)}
    if subcommands := re.search(r"\{([\w,-]+)\}\s+\.\.\.", help_text):
        for name in subcommands[1].split(","):
            flags_by_command |= collect_help_flags(run_cli, *command, name)
    return flags_by_command


@pytest.fixture
def help_flags(run_cli, monkeypatch):
    monkeypatch.setenv("PYTHON_COLORS", "0")
    flags_by_command = collect_help_flags(run_cli)
    assert "--score_range" in flags_by_command["essay", "train"]
    return {command: flags for command, flags in flags_by_command.items() if flags}


def read_command_section(command):
    """Return the section of `command`, and the sections of shared flags that it links to."""
    sections = parse_sections(COMMAND_REFERENCE)
    section = sections["-".join(command) or "commands"]
    anchors = [target[1:] for target in find_link_targets(section) if target.startswith("#")]
    return "".join([section, *(sections[anchor] for anchor in anchors)])


def test_command_reference_has_every_flag(help_flags):
    undocumented_flags = {
        command: flags - find_flags(read_command_section(command))
        for command, flags in help_flags.items()
    }
    assert not any(undocumented_flags.values()), undocumented_flags


def test_command_reference_lists_only_existing_flags(help_flags):
    # --help does not list these flags of TrainingArguments.
    stage_flags = {"--do_train", "--do_eval", "--do_predict"}
    unknown_flags = {}
    for command, flags in help_flags.items():
        first_cells = re.findall(r"^\| (.+?) \|", read_command_section(command), re.MULTILINE)
        unknown_flags[command] = find_flags(" ".join(first_cells)) - flags - stage_flags
    assert not any(unknown_flags.values()), unknown_flags


def test_python_reference_has_every_public_name():
    documented_names = set(re.findall(r"`(\w+)", read_page(PYTHON_REFERENCE)))
    assert PUBLIC_MODULES.keys() - documented_names == set()


def test_python_reference_has_every_error_code():
    error_classes = [ptr.InputError, *ptr.InputError.__subclasses__()]
    documented_codes = re.findall(
        r"^\| `(\w+)` \|", parse_sections(PYTHON_REFERENCE)["errors"], re.MULTILINE
    )
    assert {error_class.code for error_class in error_classes} <= set(documented_codes)


def test_documented_signatures_match_the_code(subtests):
    rows = re.findall(r"^\| `([\w.]+)(\(.*?\))` \|", read_page(PYTHON_REFERENCE), re.MULTILINE)
    assert rows
    for name, parameter_list in rows:
        with subtests.test(name=name):
            first, *attributes = name.split(".")
            root = ptr if first == "ptr" else getattr(PUBLIC_MODULES.get(first, ptr), first)
            parameters = signature(reduce(getattr, attributes, root)).parameters
            documented = ast.parse(f"def f{parameter_list}: ...").body[0].args
            positional_names = [argument.arg for argument in documented.args]
            actual_names = [parameter for parameter in parameters if parameter != "self"]
            assert actual_names[: len(positional_names)] == positional_names
            if all(parameter.kind != Parameter.VAR_KEYWORD for parameter in parameters.values()):
                assert {argument.arg for argument in documented.kwonlyargs} <= parameters.keys()


def test_model_file_reference_has_the_onnx_inputs_and_outputs():
    graph = onnx.load(ROOT / "tests/stored/export_1/model.onnx").graph
    sections = parse_sections("docs/reference/model-files.md")
    for anchor, values in {"onnx-inputs": graph.input, "onnx-outputs": graph.output}.items():
        documented_names = set(re.findall(r"^\| `(\w+)` \|", sections[anchor], re.MULTILINE))
        assert documented_names == {re.sub(r"\d+$", "N", value.name) for value in values}
