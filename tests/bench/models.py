"""The models of the benchmark: those of the test data, and today's, which export.py makes."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

HERE = Path(__file__).resolve().parent
DATA = Path(os.environ.get("TIDLINFER_TEST_DATA", HERE.parents[2] / "shared" / "data"))
LEAST_MACS = 20e6


class Group(Enum):
    LARGE_FLOAT = "Today's float models"
    LARGE_QUANTISED = "Today's models, quantised"
    SMALL_FLOAT = "Small float models"
    SMALL_QUANTISED = "Small 8-bit models"


@dataclass(frozen=True)
class Model:
    path: Path
    group: Group
    is_tuned: bool = False

    @property
    def name(self) -> str:
        return self.path.parent.name

    @property
    def is_float(self) -> bool:
        return self.group in (Group.LARGE_FLOAT, Group.SMALL_FLOAT)

    @property
    def is_small(self) -> bool:
        return self.group in (Group.SMALL_FLOAT, Group.SMALL_QUANTISED)


def small_models() -> list[Model]:
    if not (DATA / "models").is_dir():
        sys.exit(f"There are no models in {DATA}; set TIDLINFER_TEST_DATA to the data's folder.")
    models = []
    for path in sorted(DATA.glob("models/*/info.json")):
        info = json.loads(path.read_text())
        is_float = any(part in path.parent.name for part in ("_f16_", "_f32_"))
        group = Group.SMALL_FLOAT if is_float else Group.SMALL_QUANTISED
        is_detector = info["task"] in ("detection", "face")
        if info["macs"] > LEAST_MACS:
            models.append(Model(path.with_name(info["file"]), group, is_float and is_detector))
    return models


def exported_models(folder: Path) -> list[Model]:
    models = []
    for path in sorted([*folder.glob("*/model.onnx"), *folder.glob("*/model.tflite")]):
        is_quantised = any(part in path.parent.name for part in ("_int8", "_i8", "_qdq"))
        models.append(Model(path, Group.LARGE_QUANTISED if is_quantised else Group.LARGE_FLOAT))
    return models


def tuned_copy(build: Path, model: Model) -> Path:
    """Tuned on the clips and photos of the test data, unless an earlier run did that."""
    path = build / "bench" / "tuned" / model.name / model.path.name
    if not list(path.parent.glob("*.tuning")):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(model.path, path)
        inputs = [*sorted((DATA / "media" / "video").iterdir()), DATA / "media" / "photos"]
        tune = [build / "tools/tidlinfer", "tune", path, *inputs, "--force"]
        subprocess.run(tune, stdout=sys.stderr, check=True)
    return path
