"""Finds a ball in a NumPy picture, with the Python package."""

import numpy as np
import tidlinfer

y, x = np.ogrid[:240, :320]
picture = np.zeros((240, 320, 3), np.uint8)
picture[(x - 100) ** 2 + (y - 80) ** 2 < 20**2] = 255

model = tidlinfer.Model("ball", threshold=0.6)
for found in model(picture).objects:
    print(found.label, *(round(number) for number in found.box))
