"""Loading checkpoints, and rejecting those that would be completed with random weights."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError
from huggingface_hub.utils import validate_repo_id
from transformers import (
    MODEL_FOR_MASKED_LM_MAPPING,
    AutoConfig,
    AutoModelForMaskedLM,
    AutoTokenizer,
    PreTrainedConfig,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)
from transformers.utils import logging

from ptr.modeling.encoder_adapters import get_adapter_class
from ptr.storage.model_directory import CONFIG_FILE, PRETRAINED_FILES, find_paths
from ptr.utils.errors import InputError, ModelError, add_error_location

USE_A_MASKED_LM = "Use a masked language model, such as FacebookAI/roberta-base."
HUB_OPTION_NAMES = ("cache_dir", "local_files_only", "revision", "subfolder", "token")
_INCOMPLETE_DIRECTORY = "the directory is incomplete. Restore it, or train again."


@contextmanager
def convert_loading_errors(name: str | Path) -> Iterator[None]:
    """Convert the libraries' failures to read a checkpoint to a `ModelError` that names it."""
    # `load_complete_checkpoint` replaces their report on missing and unused weights.
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        with add_error_location(name), _hide_weight_progress():
            yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        # A damaged file raises almost any type of error, and in `tokenizers` a bare one.
        first_line = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"could not load the model {str(name)!r}: {first_line} "
            "Give a complete model directory, or a name on the Hub with a working network."
        ) from error
    finally:
        logging.set_verbosity(verbosity)


@contextmanager
def _hide_weight_progress() -> Iterator[None]:
    """Reading or writing weights takes under a second, and its bar ignores redirection."""
    hook = logging.set_tqdm_hook(
        lambda create, args, kwargs: create(*args, **kwargs | {"disable": True})
    )
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)


@contextmanager
def convert_trial_run_errors(
    name: str | Path, config: PreTrainedConfig, fix: str
) -> Iterator[None]:
    """Convert the failure of a trial run, which tests an unknown architecture before any work."""
    try:
        yield
    except InputError, MemoryError, torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise ModelError(
            f"{name} is a {config.model_type} model, which ptr does not support. {fix} "
            f"(A trial run raised {type(error).__name__}: {error})"
        ) from error


def check_ignores_padding(name: str | Path, config: PreTrainedConfig, fix: str) -> None:
    if get_adapter_class(config).depends_on_padding:
        raise ModelError(
            f"{name} is a {config.model_type} model, whose output for a text depends on the "
            f"padding, and so on the other texts in its batch. {fix}"
        )


def load_config(name: str | Path, **kwargs: Any) -> PreTrainedConfig:
    with convert_loading_errors(name):
        if Path(name).is_dir():
            if not Path(name, kwargs.get("subfolder", ""), CONFIG_FILE).exists():
                raise ModelError("the directory has no config.json. Give a complete one.")
        else:
            try:
                validate_repo_id(str(name))
            except HFValidationError:
                raise ModelError("the directory does not exist. Check the path.") from None
        return AutoConfig.from_pretrained(name, trust_remote_code=False, **kwargs)


def load_tokenizer(
    name: str | Path, needs_mask: bool = True, **kwargs: Any
) -> PreTrainedTokenizerBase:
    with convert_loading_errors(name):
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, **kwargs)
        # Without its files, a tokenizer loads as nothing but its special tokens.
        if tokenizer.vocab_size <= len(tokenizer.all_special_ids) + 1:
            raise ModelError("found no tokenizer files. Save the tokenizer beside the model.")
        if needs_mask and tokenizer.mask_token is None:
            raise ModelError(f"its tokenizer has no mask token. {USE_A_MASKED_LM}")
        if not tokenizer.is_fast:
            raise ModelError("its tokenizer gives no offsets. Use a model with a tokenizer.json.")
        return tokenizer


def load_complete_checkpoint(
    from_pretrained: Callable[..., Any],
    name: str | Path,
    missing_weights_message: str = _INCOMPLETE_DIRECTORY,
    **kwargs: Any,
) -> tuple[PreTrainedModel, dict[str, Any]]:
    """Return the model and its loading info. Missing weights would be random, so they fail."""
    with convert_loading_errors(name):
        model, info = from_pretrained(name, output_loading_info=True, **kwargs)
        if missing := sorted(info["missing_keys"]):
            raise ModelError(
                f"{len(missing)} weights are missing, such as {missing[0]}: "
                f"{missing_weights_message}"
            )
        return model, info


def load_masked_lm(name: str | Path, config: PreTrainedConfig) -> PreTrainedModel:
    message = f"it has no pretrained masked-language-model (MLM) head. {USE_A_MASKED_LM}"
    if type(config) not in MODEL_FOR_MASKED_LM_MAPPING or config.is_encoder_decoder:
        raise ModelError(f"{name} is a {config.model_type} model: {message}")
    check_ignores_padding(name, config, USE_A_MASKED_LM)
    load = AutoModelForMaskedLM.from_pretrained
    model, _ = load_complete_checkpoint(load, name, message, dtype=torch.float32)
    with convert_trial_run_errors(name, config, USE_A_MASKED_LM):
        if len(model.get_output_embeddings().weight) < len(model.get_input_embeddings().weight):
            raise ValueError("its head has no projection onto the vocabulary")
    return model


def get_hub_name(name: str | Path | None) -> str | None:
    """`name` if it is a repository on the Hub. A local path must not be stored in a model."""
    # A relative path that no longer exists looks like a repository, but is not in the Hub's cache.
    with suppress(HFValidationError):
        if isinstance(name, str) and not Path(name).exists():
            return name if isinstance(try_to_load_from_cache(name, CONFIG_FILE), str) else None
    return None


def save_model_files(
    save_pretrained: Callable[..., None],
    tokenizer: PreTrainedTokenizerBase,
    directory: str | Path,
    is_main_process: bool = True,
    **kwargs: Any,
) -> None:
    """Save a model through its `save_pretrained`, and its tokenizer beside it."""
    # BERT's original names (gamma, beta) would be lost when the Trainer resumes.
    kwargs["save_original_format"] = False
    with _hide_weight_progress():
        save_pretrained(directory, is_main_process=is_main_process, **kwargs)
    if is_main_process:
        tokenizer.save_pretrained(directory)
        # safetensors writes with mode 0600, whatever the umask. Some mounts have no modes.
        for path in find_paths(Path(directory), PRETRAINED_FILES):
            with suppress(OSError):
                shutil.copymode(Path(directory, CONFIG_FILE), path)
