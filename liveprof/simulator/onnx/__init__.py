"""Reads an ONNX model, and works out the shapes of its tensors."""
