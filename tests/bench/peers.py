"""ONNX Runtime, OpenVINO and LiteRT, each at its best settings."""

import statistics
import sys
import threading
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import numpy as np

Infer = Callable[[], object]

# Without this package OpenVINO sends no usage statistics.
sys.modules["openvino_telemetry"] = None


def noise(shape, dtype):
    rng = np.random.default_rng(1)
    if np.issubdtype(dtype, np.integer):
        return rng.integers(0, 256, shape).astype(dtype)
    return rng.random(shape).astype(dtype)


def open_onnxruntime(path: Path, threads: int):
    """Return a session, and the shape of each input."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    return session, {
        port.name: [size if isinstance(size, int) else 1 for size in port.shape]
        for port in session.get_inputs()
    }


def load_onnxruntime(path: Path, threads: int, streams: int) -> list[Infer]:
    session, shapes = open_onnxruntime(path, threads)
    feed = {name: noise(shape, np.float32) for name, shape in shapes.items()}
    return [lambda: session.run(None, feed)] * streams


def openvino_default_precision() -> str:
    """The other two keep to the model's own."""
    import openvino

    return openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()


def load_openvino(path: Path, threads: int, streams: int, precision: str = "f32") -> list[Infer]:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY" if streams == 1 else "THROUGHPUT",
        "INFERENCE_NUM_THREADS": threads * streams,
        "NUM_STREAMS": streams,
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
        "INFERENCE_PRECISION_HINT": precision,
    }
    model = openvino.Core().compile_model(str(path), "CPU", settings)
    inputs = [
        noise(
            [max(size.min_length, 1) for size in port.partial_shape], port.element_type.to_dtype()
        )
        for port in model.inputs
    ]

    def stream() -> Infer:
        request = model.create_infer_request()
        return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)

    return [stream() for _ in range(streams)]


def load_litert(path: Path, threads: int, streams: int) -> list[Infer]:
    from ai_edge_litert.interpreter import Interpreter

    def stream() -> Infer:
        interpreter = Interpreter(str(path), num_threads=threads)
        interpreter.allocate_tensors()
        inputs = [
            (port["index"], noise(port["shape"], port["dtype"]))
            for port in interpreter.get_input_details()
        ]

        def infer() -> None:
            for index, tensor in inputs:
                interpreter.set_tensor(index, tensor)
            interpreter.invoke()

        return infer

    return [stream() for _ in range(streams)]


# Name, package, loader, and the files that it reads.
PEERS = [
    ("ONNX Runtime", "onnxruntime", load_onnxruntime, {".onnx"}),
    ("OpenVINO", "openvino", load_openvino, {".onnx", ".tflite"}),
    ("LiteRT", "ai-edge-litert", load_litert, {".tflite"}),
]


def versions() -> str:
    return ", ".join(f"{name} {version(package)}" for name, package, _, _ in PEERS)


def warmed_up(infers: list[Infer]) -> list[Infer]:
    for infer in infers:
        infer()
    return infers


def load_all(path: Path, threads: int, streams: int) -> dict[str, list[Infer]]:
    """Return each peer that can run the model, in the model's own precision."""
    loaded = {}
    for name, _, load, suffixes in PEERS:
        if path.suffix not in suffixes:
            continue
        try:
            loaded[name] = warmed_up(load(path, threads, streams))
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1]
            print(f"{name} cannot run {path.parent.name}: {cause}", file=sys.stderr)
    return loaded


def times_of(infer: Infer, seconds: float) -> list[float]:
    times = []
    now = time.perf_counter()
    end = now + seconds
    while now < end:
        infer()
        before, now = now, time.perf_counter()
        times.append(now - before)
    return times


def median_ms(infers: list[Infer], seconds: float) -> float:
    return 1000 * statistics.median(times_of(infers[0], seconds))


def frames_a_second(infers: list[Infer], seconds: float) -> float:
    """Run a thread for each stream; every peer lets go of Python's lock while it infers."""
    rates = []

    def work(infer: Infer) -> None:
        rates.append(1 / statistics.fmean(times_of(infer, seconds)))

    threads = [threading.Thread(target=work, args=[infer]) for infer in infers]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return sum(rates)


def resident_kib(field: str) -> int:
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0])


def main() -> None:
    """Do for ONNX Runtime what start.c does for tidlinfer."""
    import onnxruntime  # noqa: F401 (the import itself is not counted)

    before, start = resident_kib("VmRSS"), time.perf_counter()
    session, shapes = open_onnxruntime(Path(sys.argv[1]), 1)
    feed = {name: np.full(shape, 0.75, np.float32) for name, shape in shapes.items()}
    session.run(None, feed)
    inputs = sum(tensor.nbytes for tensor in feed.values()) // 1024
    print(1000 * (time.perf_counter() - start), resident_kib("VmHWM") - before - inputs)


if __name__ == "__main__":
    main()
