"""The base of all three trainers: their model card, and what they push to the Hub."""

import logging
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers import TrainingArguments
from transformers.trainer_utils import HubStrategy

from ptr.storage.model_card import ModelDescription
from ptr.storage.model_directory import PRETRAINED_FILES, find_paths
from ptr.training.base_trainer import BaseTrainer
from ptr.training.hub import HubRepository, log_failed_upload
from ptr.utils.errors import ArgumentError, add_error_location

logger = logging.getLogger(__name__)

_CARD_SETTINGS = (
    *("recipe", "learning_rate", "per_device_train_batch_size", "world_size", "seed"),
    *("lora_rank", "frozen_layers"),
)


class HubTrainer(BaseTrainer):
    uploaded_files: tuple[str, ...] = PRETRAINED_FILES
    """Glob patterns of the saved files that have no example text, token or local path."""

    def __init__(self, model: Any, args: TrainingArguments, *more: Any, **kwargs: Any) -> None:
        if args.push_to_hub and args.hub_strategy not in (HubStrategy.END, HubStrategy.EVERY_SAVE):
            raise ArgumentError(
                f"`hub_strategy` {HubStrategy(args.hub_strategy).value!r} would upload the "
                "training state, which has local paths. Use 'every_save' or 'end'."
            )
        # The Trainer pickles its arguments into every saved model, and gives them to loggers.
        self._hub_token: str | None = args.hub_token
        if args.hub_token is not None:
            args = copy(args)
            args.hub_token = None
        self._repository: HubRepository | None = None
        super().__init__(model, args, *more, **kwargs)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        super().save_model(output_dir, _internal_call)
        if self.args.push_to_hub and not _internal_call:
            self.upload_model(Path(output_dir or self.args.output_dir), self._get_logged_results())

    def describe_model(self) -> ModelDescription:
        raise NotImplementedError

    def render_model_card(self, results: Mapping[str, Any]) -> str:
        settings = {name: getattr(self.args, name, None) for name in _CARD_SETTINGS}
        return self.describe_model().render_card({k: v for k, v in settings.items() if v}, results)

    def init_hf_repo(self, token: str | None = None, private: bool | None = None) -> None:
        args = self.args
        if self.is_world_process_zero():
            self._repository = HubRepository(
                args.hub_model_id or Path(args.output_dir).absolute().name,
                token or self._hub_token,
                args.hub_private_repo if private is None else private,
            )
            self.hub_model_id = self._repository.repo_id

    def push_to_hub(
        self,
        commit_message: str = "End of training",
        blocking: bool = True,
        token: str | None = None,
        revision: str | None = None,
        private: bool | None = None,
    ) -> Any:
        """Upload the current weights, the tokenizer and the model card."""
        if self._repository is None or token:
            self.init_hf_repo(token, private)
        with TemporaryDirectory() as directory:
            self._replace_model(Path(directory))
            results = self._get_logged_results()
            upload = self._start_upload(Path(directory), results, commit_message, revision)
        return upload.result() if upload and blocking else upload

    def upload_model(self, directory: Path, results: Mapping[str, Any]) -> None:
        """Upload the model that is saved in `directory`, with `results` in its card."""
        if upload := self._start_upload(directory, results, "End of training"):
            with add_error_location(f"the model is saved in {directory}, but not uploaded"):
                logger.info("Uploaded the model to %s.", upload.result().repo_url)

    def _push_from_checkpoint(self, checkpoint_directory: str) -> None:
        if self._repository is None or self.args.hub_strategy == HubStrategy.END:
            return
        if self.args.hub_always_push or not self._repository.is_uploading:
            message = f"Training in progress, step {self.state.global_step}"
            upload = self._start_upload(
                Path(checkpoint_directory), self._get_logged_results(), message
            )
            upload.add_done_callback(log_failed_upload)

    def _start_upload(
        self, directory: Path, results: Mapping[str, Any], message: str, revision: str | None = None
    ) -> Any:
        """A future of the commit on the first rank, and None on the others."""
        if self._repository is None:
            return None
        self.callback_handler.on_push_begin(self.args, self.state, self.control)
        card, revision = self.render_model_card(results), revision or self.args.hub_revision
        paths = find_paths(directory, self.uploaded_files)
        return self._repository.start_upload(paths, card, message, revision)

    def _get_logged_results(self) -> dict[str, Any]:
        step = self.state.global_step
        logs = (log for log in self.state.log_history if log.get("step") == step)
        return {"train_steps": step} | {name: value for log in logs for name, value in log.items()}
