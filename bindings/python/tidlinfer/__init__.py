"""Runs ONNX, TFLite and TIDL vision models on NumPy pictures.

model = tidlinfer.Model("detector.onnx", threshold=0.5)
for found in model(picture).objects:
    print(found.label, found.score, found.box)
"""

from ._library import Error
from ._model import Model
from ._results import Box, Class, Grid, Object, Result

__all__ = ["Box", "Class", "Error", "Grid", "Model", "Object", "Result"]
