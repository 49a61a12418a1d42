"""A model on its way to other people: the ONNX export, and publishing."""
