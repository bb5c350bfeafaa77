"""The PTR model. Importing this registers it with transformers' Auto classes."""

from transformers import AutoConfig, AutoModel

from ptr.modeling.configuration import PTRConfig
from ptr.modeling.model import PTRModel, PTROutput

AutoConfig.register(PTRConfig.model_type, PTRConfig)
AutoModel.register(PTRConfig, PTRModel)

__all__ = ["PTRConfig", "PTRModel", "PTROutput"]
