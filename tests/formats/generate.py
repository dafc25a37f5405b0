"""Write this version's stored formats to a new directory beside this file, for `test_formats`.

python -m tests.formats.generate
"""

import json
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
from onnx.numpy_helper import from_array
from PIL import Image
from safetensors.numpy import save_file

from sigray import Verifier
from sigray.batch import run_batch
from sigray.corpora.synthetic import SyntheticWriter
from sigray.model.manifest import Manifest, TrainingRecord, write_manifest
from sigray.store.audit import AuditLog, build_verdict_event
from sigray.store.references import Store
from sigray.store.transfer import export_signers
from sigray.verification.calibration import Calibration, ScoreCalibration

SIGNERS = {"00417": (SyntheticWriter(1), 2), "Zoë": (SyntheticWriter(4), 1)}
"""The writer and the reference count of each signer."""

# Minimal graphs in ONNX's text syntax. The finder detects nothing and the cleaner keeps all ink,
# which suffices for cropped signatures. The encoder pools the ink into a unit vector.
PAIR_INPUTS = "float[q,1,4,8] questioned, float[r,1,4,8] references"
GRAPHS = {
    "finder": """(float[1,1,h,w] page) => (float[1,5,y,x] maps) {
        cells = AveragePool<kernel_shape=[8,8], strides=[8,8]>(page)
        maps = Conv(cells, weight) }""",
    "cleaner": """(float[1,1,h,w] ink) => (float[1,1,h,w] logits) {
        logits = Add(ink, weight) }""",
    "encoder": """(float[n,1,128,256] image) => (float[n,1,4,8] features) {
        cells = AveragePool<kernel_shape=[32,32], strides=[32,32]>(image)
        weighted = Mul(cells, weight)
        norm = ReduceL2<axes=[1,2,3]>(weighted)
        features = Div(weighted, norm) }""",
    "scorer": f"""({PAIR_INPUTS}) => (float[q,r] distances) {{
        a = Flatten(questioned)
        b = Flatten(references)
        distances = Gemm<transB=1, alpha=-1.0>(a, b, weight) }}""",
    "evidence": f"""({PAIR_INPUTS}) => (float[1,4,8] grid) {{
        differences = Sub(questioned, references)
        magnitudes = Abs(differences)
        grid = ReduceMin<axes=[0], keepdims=0>(magnitudes) }}""",
}
WEIGHTS = {
    "finder": np.zeros((5, 1, 1, 1), np.float32),
    "cleaner": np.full(1, 6, np.float32),
    "encoder": np.linspace(1, 2, 8, dtype=np.float32),
    "scorer": np.ones(1, np.float32),
}


def write_model(directory):
    directory.mkdir()
    for name, text in GRAPHS.items():
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {name} {text}')
        if name in WEIGHTS:
            model.graph.initializer.append(from_array(WEIGHTS[name], "weight"))
        onnx.save(model, directory / f"{name}.onnx")
    save_file(WEIGHTS, directory / "strokes.safetensors")
    # These thresholds are not fitted. They are chosen to be far from the test documents' scores.
    score_calibration = ScoreCalibration(
        slope=20,
        intercept=-1.5,
        spread_cap=0.03,
        skilled={0.02: 0.05},
        random={0.001: 0.05, 0.05: 0.06},
        genuine={0.02: 0.09, 0.05: 0.08},
    )
    calibration = Calibration(scales={1: score_calibration, 2: score_calibration})
    (directory / "calibration.json").write_text(calibration.model_dump_json(indent=1))
    record = TrainingRecord(
        settings={"steps": 1},
        trained_on={"synthetic": ["w0"]},
        tuned_on={"synthetic": ["w1"]},
        figures={"synthetic skilled EER": 0.5},
    )
    recipes = {"strokes": record}
    manifest = Manifest(preprocessing="strokes", least_confidence=0.5, recipes=recipes, files={})
    write_manifest(directory, manifest)


def save_quantized_image(path, pixels):
    """Save with a white background and few gray levels, to keep the file small."""
    Image.fromarray(np.where(pixels > 200, 255, pixels & 0xE0).astype(np.uint8)).save(path)
    return path


def main(directory):
    (archive := directory / "archive").mkdir(parents=True)
    write_model(directory / "model")
    store_url = str(directory / "signers.db")
    audit_log = AuditLog(store_url, Verifier(directory / "model", store_url).model_id)
    verifier = Verifier(directory / "model", Store(store_url, audit_log.record_change))
    with tempfile.TemporaryDirectory() as reference_directory:
        for signer, (writer, reference_count) in SIGNERS.items():
            paths = [
                save_quantized_image(Path(reference_directory, f"{index}.png"), writer.sign(index))
                for index in range(reference_count)
            ]
            verifier.enroll(signer, paths)
    export_signers(store_url, directory / "signers.jsonl")

    # The file names are the same in every version, because the tests refer to them.
    for name, seed in (("own", 1), ("other", 4)):
        save_quantized_image(archive / f"{name}.png", SyntheticWriter(seed).sign(10))
    claims_path = directory / "claims.csv"
    claims_path.write_text("document,signer,branch\nown.png,00417,north\nother.png,00417,south\n")
    run_batch(archive, directory / "results", verifier, claims_path, workers=0)
    result = verifier.verify("00417", (archive / "own.png").read_bytes())
    events = [build_verdict_event(result.to_dict())]
    audit_log.record_verdicts("verify", events, duration_seconds=0.2)

    references = {
        signer: [reference.to_dict() for reference in verifier.store.get_references(signer)]
        for signer in SIGNERS
    }
    (directory / "references.json").write_text(json.dumps(references) + "\n")


if __name__ == "__main__":
    main(Path(__file__).parent / version("sigray"))
