"""Finding a file of a model, in its directory or on the Hub, without importing transformers."""

from contextlib import suppress
from pathlib import Path
from typing import Any


def find_optional_file(name: str | Path, file_name: str, **hub_options: Any) -> Path | None:
    """Return None also if the model cannot be reached: loading it reports why."""
    if Path(name).is_dir():
        path = Path(name, hub_options.get("subfolder") or "", file_name)
        return path if path.is_file() else None
    from huggingface_hub import hf_hub_download

    with suppress(OSError, ValueError):
        return Path(hf_hub_download(str(name), file_name, **hub_options))
    return None
