"""NSP-BERT (Sun, Zheng, Hao and Qiu 2021): classifying with sentence-level prompts."""

from typing import TYPE_CHECKING

from ptr.utils.lazy_imports import create_lazy_getattr

_MODULES = {"NSPClassifier": "classifier", "NSPTrainer": "trainer", "Task": "task"}
__all__ = list(_MODULES)
__getattr__ = create_lazy_getattr(__name__, _MODULES)

if TYPE_CHECKING:
    from ptr.nsp.classifier import NSPClassifier as NSPClassifier
    from ptr.nsp.task import Task as Task
    from ptr.nsp.trainer import NSPTrainer as NSPTrainer
