"""Essay scoring with prompt prediction and prompt matching (Sun, Song, Song and Peng 2022)."""

from typing import TYPE_CHECKING

from ptr.utils.lazy_imports import create_lazy_getattr

_MODULES = {"Columns": "data", "EssayScorer": "scorer", "EssayTrainer": "trainer"}
__all__ = list(_MODULES)
__getattr__ = create_lazy_getattr(__name__, _MODULES)

if TYPE_CHECKING:
    from ptr.essay.data import Columns as Columns
    from ptr.essay.scorer import EssayScorer as EssayScorer
    from ptr.essay.trainer import EssayTrainer as EssayTrainer
