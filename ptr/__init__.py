"""Relation extraction by prompt tuning with rules."""

from typing import TYPE_CHECKING

from ptr.utils.lazy_imports import create_lazy_getattr

__version__ = "0.1.0"

_MODULES = {
    "Graph": "graph.graph",
    "InputError": "utils.errors",
    "PTRArguments": "training.arguments",
    "PTRConfig": "modeling",
    "PTRModel": "modeling",
    "PTRTrainer": "training.trainer",
    "RECIPES": "training.recipes",
    "Recipe": "training.recipes",
    "RelationExtractionPipeline": "pipeline",
    "RelationExtractor": "inference.extractor",
    "Rules": "rules",
    "build_graph": "graph.building",
    "draw_k_shot": "data.datasets",
    "load_examples": "data.datasets",
    "run_training": "training.workflow",
    "score_files": "evaluation.scoring",
    "select_texts": "active_learning.selection",
}
__all__ = list(_MODULES)
__getattr__ = create_lazy_getattr(__name__, _MODULES)

if TYPE_CHECKING:
    from ptr.active_learning.selection import select_texts as select_texts
    from ptr.data.datasets import draw_k_shot as draw_k_shot
    from ptr.data.datasets import load_examples as load_examples
    from ptr.evaluation.scoring import score_files as score_files
    from ptr.graph.building import build_graph as build_graph
    from ptr.graph.graph import Graph as Graph
    from ptr.inference.extractor import RelationExtractor as RelationExtractor
    from ptr.modeling import PTRConfig as PTRConfig
    from ptr.modeling import PTRModel as PTRModel
    from ptr.pipeline import RelationExtractionPipeline as RelationExtractionPipeline
    from ptr.rules import Rules as Rules
    from ptr.training.arguments import PTRArguments as PTRArguments
    from ptr.training.recipes import RECIPES as RECIPES
    from ptr.training.recipes import Recipe as Recipe
    from ptr.training.trainer import PTRTrainer as PTRTrainer
    from ptr.training.workflow import run_training as run_training
    from ptr.utils.errors import InputError as InputError
