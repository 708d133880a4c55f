"""`tidlinfer tune`, and the use of what it writes."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import coco
import numpy as np
import onnx
import pytest
import small_models
from harness import BUILD_ROOT, DATA, failure, parse_json, run, save_balls, started, tidlinfer
from PIL import Image
from rtsp_camera import filming
from small_models import node, tensor

BOARDS = BUILD_ROOT / "tests/emulators"
DEVICES = {
    "XILINX_XRT": BOARDS / "gemx",
    "TIDLINFER_XCLBIN": BOARDS / "gemx/gemx.xclbin",
    "TIDLINFER_TI_OPENCL": BOARDS / "ti/libti-opencl.so",
    "POCL_CACHE_DIR": BUILD_ROOT / "tests/opencl/pocl-cache",
}
SCENE = "test:snow"
BRIEFLY = ["--max-frames", 40, "--force"]


@pytest.fixture(autouse=True)
def own_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / ".data"))


def tune(*arguments, **options):
    return parse_json(tidlinfer("tune", *arguments, "--json", **options).stdout)


def inspect(*arguments):
    return parse_json(tidlinfer("inspect", *arguments, "--json").stdout)


def test_a_tuning_is_written_and_then_used():
    model = small_models.two_layers("model.onnx")
    report = tune(model, SCENE, *BRIEFLY)
    assert (report["frames"], report["layers_8_bit"]) == (40, 2)
    assert report["compared"] == "tensors" and report["agreement"] >= 0.95
    assert report["tuning"] == "model.onnx.tuning"
    assert sorted(os.listdir()) == ["model.onnx", "model.onnx.tuning"]

    shown = inspect(model)
    assert (shown["precision"], shown["tuning"]["path"]) == ("tuned", report["tuning"])
    assert "tuned, by model.onnx.tuning" in tidlinfer("inspect", model).stdout
    for precision, used in {"auto": "tuned", "model": "model", "half": "half"}.items():
        arguments = ["--seconds", 0.01, "--precision", precision, "--profile", "--json"]
        timed = parse_json(tidlinfer("bench", model, *arguments).stdout)
        assert timed["precision"] == used
        assert ("int8" in str(timed["profile"]["nodes"])) == (used == "tuned")


def test_another_feeding_is_refused():
    model = small_models.two_layers("model.onnx")
    tune(model, SCENE, *BRIEFLY, "--channel-order", "bgr")
    frame = [model, SCENE, "--max-frames", 1]
    assert run(*frame, "--channel-order", "bgr") and run(*frame, "--precision", "model")
    answers = inspect(model, save_balls("photo.png"))["answers"]
    assert len(answers) == 4 and not any("error" in answer for answer in answers)
    assert "made with channel-order=bgr" in tidlinfer("run", *frame, status=1).stderr


def test_external_data_is_bound_too():
    model = small_models.two_layers("model.onnx")
    onnx.save(onnx.load(model), model, save_as_external_data=True, location="weights")
    tune(model, SCENE, *BRIEFLY)
    assert inspect(model)["precision"] == "tuned"
    Path("weights").write_bytes(b"\0" * 4 + Path("weights").read_bytes()[4:])
    assert "the model has changed" in failure("inspect", model)
    tune(model, SCENE, *BRIEFLY)
    assert inspect(model)["precision"] == "tuned"


def test_model_in_a_cache_of_links_is_loaded_and_tuned():
    """Hugging Face's layout. The data may be beside the model's target, and nowhere else."""
    plain = small_models.two_layers("plain.onnx")
    onnx.save(onnx.load(plain), "m.onnx", save_as_external_data=True, location="m.onnx.data")
    os.makedirs("snapshots/1")
    os.mkdir("blobs")
    for name, blob in ("m.onnx", "a"), ("m.onnx.data", "b"):
        os.rename(name, f"blobs/{blob}")
        os.symlink(f"../../blobs/{blob}", f"snapshots/1/{name}")
    model, frame = "snapshots/1/m.onnx", [SCENE, "--max-frames", 1]
    assert run(model, *frame)[0]["classes"] == run(plain, *frame)[0]["classes"]
    tune(model, SCENE, *BRIEFLY)
    assert inspect(model)["precision"] == "tuned"

    os.rename("blobs/b", "blobs-b")
    os.symlink("../blobs-b", "blobs/b")
    assert "leads outside" in failure("inspect", model)


def test_no_output_replaces_a_tuning():
    model = small_models.two_layers("model.onnx")
    tune(model, SCENE, *BRIEFLY)
    done = tidlinfer("bench", model, "--trace-file", "model.onnx.tuning", status=1)
    assert "model.onnx.tuning" in done.stderr and inspect(model)["precision"] == "tuned"


def test_a_read_only_folders_tuning_is_the_users():
    os.mkdir("models")
    model = small_models.two_layers("models/model.onnx")
    os.chmod("models", 0o555)
    # Root may write anywhere, unless it gives that up.
    prefix = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    if subprocess.run([*prefix, "test", "!", "-w", "models"]).returncode != 0:
        pytest.skip("a folder cannot be made read-only here")
    path = Path(tune(model, SCENE, *BRIEFLY, prefix=prefix)["tuning"])
    assert path.parent == Path(".data/tidlinfer/tunings").absolute()
    assert inspect(Path(model).absolute())["tuning"]["path"] == str(path)

    os.chmod("models", 0o755)
    assert tune(model, SCENE, *BRIEFLY)["tuning"] == inspect(model)["tuning"]["path"] != str(path)


def test_a_built_in_model_can_be_tuned():
    report = tune("ball", "test:ball", "--max-frames", 30, "--force", "--agreement", 0)
    assert report["tuning"] == inspect("ball")["tuning"]["path"]
    assert all(len(line["objects"]) == 1 for line in run("ball", "test:ball", "--max-frames", 3))


def test_it_says_why_it_cannot_tune():
    def cause(*arguments):
        return tidlinfer("tune", *arguments, "--max-frames", 20, status=1).stderr

    model = small_models.two_layers("model.onnx")
    assert "of 20, 20 are featureless" in cause(model, "test:black")
    assert "only 1 differ" in cause(model, "test:checkers-8")
    assert "gone.mp4: No such file" in cause(model, "gone.mp4")
    assert "nothing to tune" in cause(small_models.colour_classifier("plain.onnx"), SCENE)
    assert "there is no gain" in cause(model, SCENE, "--agreement", 99.99999)
    nodes = [
        node("QuantizeLinear", ["x", "s"], ["bytes"]),
        node("DequantizeLinear", ["bytes", "s"], ["real"]),
        node("Conv", ["real", "w"], ["y"]),
    ]
    ends = [tensor("x", [1, 3, 8, 8])], [tensor("y", None)]
    small_models.save("bytes.onnx", nodes, *ends, s=np.float32(1), w=np.ones((1, 3, 1, 1), "f"))
    assert "quantised already" in cause("bytes.onnx", SCENE)
    assert not list(Path().glob("*.tuning*"))


def test_a_camera_is_read_for_a_time_or_until_ctrl_c():
    model = small_models.two_layers("model.onnx")
    with filming() as camera:
        with started("tune", model, camera.url(), "--seconds", 600) as process:
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.send_signal(signal.SIGINT)
            assert process.wait() == -signal.SIGINT
        brief = "--seconds", 0.5, "--max-delay", 2
        # Nothing moves before this camera, and a busy machine may get no frame in time.
        errors = tidlinfer("tune", model, camera.url(), *brief, status=1).stderr
        assert "too few frames" in errors or "it gave no frame" in errors
    assert os.listdir() == [model]


@pytest.mark.skipif(not (BOARDS / "ti").is_dir(), reason="the build has no OpenCL")
@pytest.mark.parametrize("device", ["fpga", "dsp", "opencl"])
def test_other_devices_run_it(device):
    model = small_models.two_layers("model.onnx")
    tune(model, SCENE, *BRIEFLY)
    np.save("x.npy", np.random.default_rng(0).random((1, 3, 16, 16), np.float32))

    def output(*arguments):
        tidlinfer("eval", model, "--input", "x.npy", "-o", "out", *arguments, env=DEVICES)
        return np.load("out/output_0.npy")

    exact, tuned = output("--device", "ref", "--precision", "model"), output("--device", device)
    assert 1e-3 < np.linalg.norm(tuned - exact) / np.linalg.norm(exact) < 0.05
    shown = tidlinfer("inspect", model, "--device", device, "--json", env=DEVICES)
    groups = parse_json(shown.stdout)["plans"][0]["groups"]
    assert {group["kind"] for group in groups if group["macs"]} == {device}


@pytest.mark.parametrize("name", ["fastestdet_f32_onnx", "ultraface_slim320_f32_tflite"])
def test_a_real_detector_finds_the_same_in_a_new_photo(data, name):
    shutil.copytree(data / "models" / name, name, ignore=shutil.ignore_patterns("ref"))
    os.chmod(name, 0o755)
    (model,) = Path(name).glob("model.*")
    new, *photos = sorted((DATA / "media/photos").iterdir())
    report = tune(model, *photos, "--force", "--agreement", 0)
    assert report["share_8_bit"] > 0.9 and report["agreement"] > 0.85
    assert inspect(model)["precision"] == "tuned"

    Image.open(new).save("new.png")
    (expected,), (found,) = (run(model, "new.png", "--precision", p) for p in ("model", "auto"))
    best, same = expected["objects"][0], found["objects"][0]
    assert same["label"] == best["label"] and coco.overlap(same["box"], best["box"]) > 0.85
    assert abs(same["score"] - best["score"]) < 0.1
