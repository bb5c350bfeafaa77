"""Finding rule files, and resolving `extends`."""

from pathlib import Path
from typing import Any

from ptr.utils import limits
from ptr.utils.errors import RulesError, add_error_location
from ptr.utils.file_io import read_toml


def list_builtin_rules() -> dict[str, Path]:
    # A wheel has the files inside the package. A checkout has them beside it, where
    # importlib.resources cannot find them.
    package_directory = Path(__file__).parents[1]
    directory = package_directory / "builtin_rules"
    if not directory.is_dir():
        directory = package_directory.parent / "rules"
    return {path.stem: path for path in sorted(directory.glob("*.toml"))}


def find_rule_file(name_or_path: str | Path, directory: Path = Path()) -> Path:
    builtin_paths = list_builtin_rules()
    if str(name_or_path) in builtin_paths:
        return builtin_paths[str(name_or_path)]
    path = directory / name_or_path
    if not path.is_file():
        raise RulesError(
            f"found no rule file {str(path)!r}. Pass the path of a TOML file, "
            f"or a built-in name: {', '.join(builtin_paths)}."
        )
    return path


def read_rule_file(path: Path, child_paths: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Read a rule file, merged into the file that it extends."""
    from ptr.rules.schema import RuleFile, validate_rules_table

    table = read_toml(path)
    with add_error_location(path):
        if path.resolve() in child_paths:
            raise RulesError("'extends' forms a cycle through this file. Remove one 'extends'.")
        fix = "Merge some of the files."
        limits.check_size("'extends'", len(child_paths), "levels", limits.MAX_EXTENDS_DEPTH, fix)
        table = validate_rules_table(RuleFile, table)
        if "extends" not in table:
            return table
        parent_path = find_rule_file(table.pop("extends"), path.parent)
        parent = read_rule_file(parent_path, (*child_paths, path.resolve()))
    merged_rules = {
        label: parent["rules"].get(label, {}) | entry for label, entry in table["rules"].items()
    }
    return parent | table | {"rules": parent["rules"] | merged_rules}
