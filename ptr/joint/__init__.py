"""What a joint model does between its matrix multiplications, for torch and onnxruntime alike.

A joint model encodes a context once. On that encoding, its entity head tags the words, its pair
head scores every pair, and the prompt rescores the pairs that the pair head is unsure of.
"""
