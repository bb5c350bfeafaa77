"""Running batches of encoded inputs on torch or on onnxruntime."""
