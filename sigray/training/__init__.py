"""Training recipes, the training loop and ONNX export. Only this package imports torch."""
