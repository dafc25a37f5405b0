"""Verification and detection on generated and real paperwork, through the public API only.

python -m benchmarks.paperwork CORPORA --role validation --fonts DIRECTORY

The generator shares no code, backgrounds, fonts or seals with training. `canvas.FONT_FILES` lists
the files that DIRECTORY must contain. The signature boxes in cheques.csv are model-labelled.
"""
