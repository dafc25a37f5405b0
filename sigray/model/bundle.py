"""A model directory, whose files are verified against their checksums on first use."""

import hashlib
import os
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sigray.errors import ModelError
from sigray.model.location import resolve_model_directory
from sigray.model.manifest import read_manifest
from sigray.runtime.config import resolve_model_location
from sigray.runtime.environment import disable_telemetry

CALIBRATION_FILE = "calibration.json"
DETECTOR_FILE_PREFIXES = ("finder.", "cleaner.")

FloatArray = NDArray[np.float32]


class Model:
    """The ONNX graphs of a model, loaded on first use.

    `finder` proposes boxes, `cleaner` classifies and segments them, `encoder` computes features,
    `scorer` compares them and the optional `evidence` locates the differences.

    A pickled model includes its graphs and calibration, so a Ray worker needs no access to the
    directory. It runs on one thread after unpickling.

    Args:
        location: A directory, an `s3://` URI, an MLflow URI or "shipped". The default is
            `SIGRAY_MODEL`, and then the shipped model.
        threads: The number of threads for each inference.

    Raises:
        ModelError: The manifest is missing, corrupt or in a newer format.
    """

    def __init__(self, location: str | os.PathLike[str] | None = None, threads: int = 1) -> None:
        self.directory = resolve_model_directory(resolve_model_location(location))
        self.manifest = read_manifest(self.directory)
        self._thread_count = threads
        self._sessions: dict[str, Any] = {}
        self._embedded_files: dict[str, np.ndarray] = {}

    def __getstate__(self) -> dict[str, Any]:
        # Ray shares arrays between the workers of a node, but would copy `bytes` for each task.
        names = (name for name in self.manifest.files if name.endswith((".onnx", CALIBRATION_FILE)))
        files = {name: np.frombuffer(self.read_file(name), np.uint8) for name in names}
        return vars(self) | {"_embedded_files": files, "_sessions": {}, "_thread_count": 1}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._sessions = _get_shared_sessions(self.compute_cache_key(*self._embedded_files))

    @property
    def detector_key(self) -> tuple[object, ...]:
        """A hashable value that is equal for models with identical detection and segmentation."""
        files = self.manifest.files
        names = sorted(name for name in files if name.startswith(DETECTOR_FILE_PREFIXES))
        thresholds = self.manifest.least_confidence, self.manifest.certain_confidence
        return *((name, files[name]) for name in names), *thresholds

    @property
    def ensemble_members(self) -> dict[str, str]:
        """The scorer graph of each network in an ensemble, by name, in the order of features."""
        graphs = sorted(name.removesuffix(".onnx") for name in self.manifest.files)
        return {name.removeprefix("scorer-"): name for name in graphs if name.startswith("scorer-")}

    def read_file(self, name: str) -> bytes:
        """Return the content of a model file.

        Raises:
            ModelError: The file is unreadable, or its checksum differs from the manifest's.
        """
        if name in self._embedded_files:
            return self._embedded_files[name].tobytes()
        try:
            content = (self.directory / name).read_bytes()
        except OSError as error:
            raise ModelError(f"The model in {self.directory} has no readable {name}.") from error
        if hashlib.sha256(content).hexdigest() != self.manifest.files.get(name):
            raise ModelError(
                f"{self.directory / name} does not match the checksum in the model's manifest. "
                "Copy or install the model again."
            )
        return content

    def validate_files(self) -> None:
        """Verify every checksum and load every graph, raising `ModelError` on the first failure."""
        for name in self.manifest.files:
            if name.endswith(".onnx"):
                self._create_session(name)
            else:
                self.read_file(name)

    def compute_cache_key(self, *parts: object) -> str:
        """Return a 12-digit hash of the preprocessing name and `parts`.

        A part that names a model file contributes that file's checksum, and any other its `str`.
        """
        values = [self.manifest.files.get(str(part), str(part)) for part in parts]
        text = "\n".join([self.manifest.preprocessing, *values])
        return hashlib.sha256(text.encode()).hexdigest()[:12]

    def run_graph(self, graph: str, *inputs: FloatArray) -> FloatArray:
        """Run `graph` (a file name without `.onnx`) on `inputs`, and return its first output."""
        return self.run_graph_outputs(graph, *inputs)[0]

    def run_graph_outputs(self, graph: str, *inputs: FloatArray) -> list[FloatArray]:
        """Run `graph` on `inputs`, and return all its outputs."""
        session = self._get_session(graph)
        input_names = (spec.name for spec in session.get_inputs())
        return list(session.run(None, dict(zip(input_names, inputs, strict=True))))

    def count_outputs(self, graph: str) -> int:
        """Return the number of outputs of `graph`."""
        return len(self._get_session(graph).get_outputs())

    def encode_image(self, image: FloatArray) -> FloatArray:
        """Return the features of a preprocessed signature, [height, width]."""
        return np.asarray(self.run_graph("encoder", image[None, None])[0])

    def compute_distances(self, questioned: FloatArray, references: FloatArray) -> FloatArray:
        """Return the distances, [reference_count], from features to stacked reference features."""
        return np.asarray(self.run_graph("scorer", questioned[None], references)[0])

    def compute_evidence(self, questioned: FloatArray, references: FloatArray) -> FloatArray | None:
        """Locate the differences between features and stacked reference features.

        Returns:
            A grid over the preprocessed image, [rows, columns], with each cell's distance from its
            best match in any reference, or None if the model has no `evidence` graph.
        """
        if "evidence.onnx" not in self.manifest.files:
            return None
        return np.asarray(self.run_graph("evidence", questioned[None], references)[0])

    def _get_session(self, graph: str) -> Any:
        if graph not in self._sessions:
            self._sessions[graph] = self._create_session(f"{graph}.onnx")
        return self._sessions[graph]

    def _create_session(self, file_name: str) -> Any:
        disable_telemetry()
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._thread_count
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Input sizes vary, so a memory pattern for each size would use memory and save no time.
        options.enable_mem_pattern = False
        content = self.read_file(file_name)
        try:
            # Name the provider, because the available ones include a remote Azure provider.
            return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's exceptions have no common base class.
            path = self.directory / file_name
            raise ModelError(f"ONNX Runtime cannot load {path}: {error}") from error


@lru_cache(maxsize=8)
def _get_shared_sessions(cache_key: str) -> dict[str, Any]:
    """Return the process-wide session cache of a model, so that a worker loads each graph once."""
    return {}
