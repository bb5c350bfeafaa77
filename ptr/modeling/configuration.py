"""A relation model's config.json. The parameters of `PTRConfig` are its stored keys."""

from typing import Any, ClassVar

from transformers import AutoConfig, PreTrainedConfig

from ptr.rules import Rules
from ptr.utils.errors import check_version

FORMAT_VERSION = 5


class PTRConfig(PreTrainedConfig):
    """The configuration of a `PTRModel`.

    Args:
        encoder: The configuration of the masked language model.
        rules: The table of the rule file.
        max_seq_length: Longer inputs are truncated to this many tokens.
        use_types: Whether entity types exclude labels.
        shares_text: Whether a context is encoded once for all of its pairs. None until the
            model is first trained.
        prefers_int8: Whether the model passed its int8 check.
        pair_screen: The weights of the pair filter, if the model has one.
        calibration: The fields of `Calibration`.
        base_model: The encoder's repository on the Hub.
        entity_types: The types in the training set.
        joint: The fields of `JointSettings`, if the model has an entity head and a pair head.
        uses_default_tagger: Whether a model without those heads may choose an entity recognizer.
        scores_all_pairs: Whether training showed the unrelated pairs of its texts, which
            extraction needs. None if that is unknown.
        format_version: The version of the stored files.
    """

    model_type = "ptr"
    sub_configs: ClassVar[dict[str, Any]] = {"encoder": AutoConfig}
    has_no_defaults_at_init = True
    attribute_map: ClassVar[dict[str, str]] = {
        "shares_context": "shares_text",
        "pair_filter": "pair_screen",
    }

    def __init__(
        self,
        encoder: PreTrainedConfig | dict[str, Any],
        rules: dict[str, Any],
        max_seq_length: int,
        use_types: bool = True,
        shares_text: bool | None = False,
        prefers_int8: bool = False,
        pair_screen: list[float] | None = None,
        calibration: dict[str, Any] | None = None,
        base_model: str | None = None,
        entity_types: list[str] | None = None,
        joint: dict[str, Any] | None = None,
        uses_default_tagger: bool = True,
        scores_all_pairs: bool | None = None,
        format_version: int = FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        check_version("format_version", format_version, FORMAT_VERSION)
        self.encoder = AutoConfig.for_model(**encoder) if isinstance(encoder, dict) else encoder
        self.rules = rules
        self.max_seq_length = max_seq_length
        self.use_types = use_types
        self.shares_text = shares_text
        self.prefers_int8 = prefers_int8
        self.pair_screen = pair_screen
        self.calibration = calibration
        self.base_model = base_model
        self.entity_types = entity_types
        self.joint = joint
        self.uses_default_tagger = uses_default_tagger
        self.scores_all_pairs = scores_all_pairs
        # Earlier versions only lack keys, and the defaults above are what they mean.
        self.format_version = FORMAT_VERSION
        kwargs.setdefault("id2label", dict(enumerate(rules["rules"])))
        kwargs.setdefault("label2id", {label: id_ for id_, label in kwargs["id2label"].items()})
        super().__init__(**kwargs)

    def parse_rules(self) -> Rules:
        # config.json is written with sorted keys, so only id2label keeps the order of the labels.
        labels = [self.id2label[id_] for id_ in range(len(self.id2label))]
        return Rules(
            self.rules | {"rules": {label: self.rules["rules"][label] for label in labels}}
        )
