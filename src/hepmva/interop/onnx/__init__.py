"""A model as an ONNX graph that computes in doubles."""
