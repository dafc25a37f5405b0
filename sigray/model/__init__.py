"""Model directories: locating, validating and running their ONNX graphs."""

from sigray.model.bundle import FloatArray, Model
from sigray.model.location import SHIPPED_MODEL_DIRECTORY

__all__ = ["SHIPPED_MODEL_DIRECTORY", "FloatArray", "Model"]
