"""A whole model as ONNX, traced from the very code that scores."""
