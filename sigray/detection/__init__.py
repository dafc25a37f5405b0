"""Signature detection and handwriting segmentation."""

from sigray.detection.detections import Detection, DetectionGroup, get_default_detections
from sigray.detection.detector import detect_signatures
from sigray.detection.segmentation import segment_crop

__all__ = [
    "Detection",
    "DetectionGroup",
    "detect_signatures",
    "get_default_detections",
    "segment_crop",
]
