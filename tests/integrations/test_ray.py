"""The manual's recipe for Ray Data, on a local cluster."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest

from ptr import RelationExtractor
from tests.docs_support import parse_code_blocks
from tests.support import make_documents, write_jsonl

pytestmark = [pytest.mark.integration, pytest.mark.slow]


def test_recipe_matches_extract(document_export, tmp_path):
    (block,) = (x for x in parse_code_blocks("docs/guides/integrations.md") if "ray." in x.source)
    rows = [{"id": each["id"], "text": each["text"]} for each in make_documents(1200)]
    (tmp_path / "ptr/demo").mkdir(parents=True)
    write_jsonl(tmp_path / "ptr/demo/new.jsonl", rows)
    (tmp_path / "out").symlink_to(document_export)
    (script := tmp_path / "scripts/recipe.py").parent.mkdir()
    script.write_text(block.source)
    # Without this file, Ray asks the clouds' metadata services where it runs.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    environment = os.environ | {
        "HOME": str(tmp_path),
        "RAY_ADDRESS": "local",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Despite its name, this keeps the cluster on loopback on every system.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
    result = subprocess.run([sys.executable, script], timeout=400, **options)
    assert result.returncode == 0, result.stderr
    frame = pd.read_parquet(tmp_path / "triples").set_index("id")
    actual = [triple for row in rows for triple in json.loads(frame.triples[row["id"]])]
    assert actual == RelationExtractor.from_pretrained(document_export).extract(rows) != []
