"""The script that runs a command on the emulated boards."""

import subprocess

import pytest
from harness import (
    BUILD_ROOT,
    SOURCE_ROOT,
    TIMEOUT,
    assert_balls,
    environment,
    parse_json,
    parse_lines,
    save_balls,
    tidlinfer,
)

pytestmark = pytest.mark.skipif(
    not (BUILD_ROOT / "tests/emulators/ti").is_dir(), reason="the build has no OpenCL"
)


def emulate(*words, status=0, env=None):
    done = subprocess.run(
        [SOURCE_ROOT / "tests/emulate", "--built", BUILD_ROOT, *words],
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
        env=environment(env),
    )
    assert done.returncode == status, done.stderr
    return done


def test_devices_says_that_the_boards_are_emulated():
    kinds = parse_json(emulate("tidlinfer", "devices", "--json").stdout)
    devices = {kind["kind"]: kind["devices"] for kind in kinds}
    for kind, count in {"eve": 4, "dsp": 2, "fpga": 1}.items():
        assert ["emulated" in found["description"] for found in devices[kind]] == [True] * count


def test_tis_library_serves_unnamed_where_it_is_the_systems(tmp_path):
    (tmp_path / "libOpenCL.so.1").symlink_to(BUILD_ROOT / "tests/emulators/ti/libti-opencl.so")
    done = tidlinfer("devices", "--json", env={"LD_LIBRARY_PATH": tmp_path})
    kinds = {kind["kind"]: kind for kind in parse_json(done.stdout)}
    assert [found["auto"] for found in kinds["eve"]["devices"]] == [False] * 4
    assert "is TI's" in kinds["opencl"]["reason"]


def test_an_eve_says_why_it_refuses_other_models():
    done = emulate("tidlinfer", "run", "ball", save_balls("in.png"), "--device", "eve", status=1)
    assert "an EVE runs only TIDL models" in done.stderr


def test_a_dsp_finds_the_ball():
    done = emulate("tidlinfer", "run", "ball", save_balls("in.png"), "--device", "dsp.0")
    assert_balls(parse_lines(done.stdout)[0], [(100, 80)])
    assert "dsp" not in done.stderr


def test_a_photo_is_classified_though_a_core_is_dead(data):
    vectors = data / "tidl/test/testvecs"
    done = emulate(
        "tidlinfer",
        "run",
        vectors / "config/infer/tidl_config_j11_v2.txt",
        vectors / "input/objects/cat-pet-animal-domestic-104827.jpeg",
        "--device",
        "eve.0-1,dsp.0",
        env={"TIDLINFER_EMULATOR_FAULTS": "eve.*:fail:kernel=*process:times=1"},
    )
    tabby, egyptian_cat, tiger_cat = 281, 285, 282
    found = [found["class_id"] for found in parse_lines(done.stdout)[0]["classes"]]
    assert found[:3] == [tabby, egyptian_cat, tiger_cat]
    assert "CL_OUT_OF_RESOURCES" in done.stderr


def test_run_tells_of_a_failed_device_and_goes_on():
    arguments = ["tidlinfer", "run", "ball", "test:ball", "--max-frames", "60"]
    options = ["--device", "fpga,cpu", "--device-options", "retry=60000"]
    done = emulate(*arguments, *options, env={"TIDLINFER_EMULATOR_FAULTS": "fpga.0:fail"})
    assert [len(line["objects"]) for line in parse_lines(done.stdout)] == [1] * 60
    (warning,) = [line for line in done.stderr.splitlines() if "warning" in line]
    assert "fpga" in warning
