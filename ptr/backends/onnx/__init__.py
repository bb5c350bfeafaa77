"""Models as ONNX graphs, in int8 or fp32. Running a saved graph does not import torch.

A graph is written directly from the weights, without tracing. That takes about a second, and lets
each token have its own int8 scale.
"""
