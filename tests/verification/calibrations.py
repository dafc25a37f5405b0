"""A score calibration with round thresholds: accept below 0.3 and reject above 0.5 by default."""

from sigray.verification.calibration import ScoreCalibration

SCORE_CALIBRATION = ScoreCalibration(
    slope=10,
    intercept=-4,
    spread_cap=0.4,
    skilled={0.01: 0.25, 0.02: 0.3},
    random={0.0002: 0.27, 0.0005: 0.29, 0.001: 0.35, 0.05: 0.6},
    genuine={0.01: 0.55, 0.02: 0.5},
)
