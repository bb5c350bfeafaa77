"""An essay model's config.json. The parameters of `EssayConfig` are its stored keys."""

from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig

from ptr.utils.errors import check_version

FORMAT_VERSION = 1


class EssayConfig(PreTrainedConfig):
    """The configuration of an `EssayModel`.

    Args:
        encoder: The configuration of the encoder.
        columns: The fields of `Columns`.
        scales: Per score column, each prompt's lowest score, highest score and step.
        essay_tokens: The maximum number of essay tokens in a window.
        prompt_tokens: Longer prompts are truncated to this many tokens.
        detects_off_topic: Whether the matching head is trained.
        predicts_prompt: Whether the prompt head's output is meaningful.
        stretches: Per score column, the factor and offset from the score head's output to a
            normalized score.
        format_version: The version of the stored files.
    """

    model_type = "ptr_essay"
    sub_configs: ClassVar[dict[str, Any]] = {"encoder": AutoConfig}
    has_no_defaults_at_init = True
    attribute_map: ClassVar[dict[str, str]] = {"score_rescaling": "stretches"}

    def __init__(
        self,
        encoder: PreTrainedConfig | dict[str, Any],
        columns: dict[str, Any],
        scales: list[dict[str, list[float]]],
        essay_tokens: int,
        prompt_tokens: int,
        detects_off_topic: bool = True,
        predicts_prompt: bool = True,
        stretches: list[list[float]] | None = None,
        format_version: int = FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        check_version("format_version", format_version, FORMAT_VERSION)
        self.encoder = AutoConfig.for_model(**encoder) if isinstance(encoder, dict) else encoder
        self.columns, self.scales = columns, scales
        self.essay_tokens, self.prompt_tokens = essay_tokens, prompt_tokens
        self.detects_off_topic, self.predicts_prompt = detects_off_topic, predicts_prompt
        self.stretches = stretches or [[1, 0] for _ in scales]
        self.format_version = FORMAT_VERSION
        super().__init__(**kwargs)

    @property
    def prompts(self) -> list[str]:
        return sorted(self.scales[0])
