"""tidlinfer through its public C functions, so that it is timed just as the peers are."""

import ctypes
import json
import subprocess
import weakref
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path

import peers


class Error(ctypes.Structure):
    _fields_ = (("domain", c_uint), ("code", c_int), ("message", c_char_p))


ERROR_OUT = POINTER(POINTER(Error))
# The result's type, then the arguments'. GLib's functions come with the library.
SIGNATURES = {
    "g_bytes_new": (c_void_p, c_void_p, c_size_t),
    "g_bytes_unref": (None, c_void_p),
    "g_object_unref": (None, c_void_p),
    "tidlinfer_options_new": (c_void_p,),
    "tidlinfer_options_set": (c_int, c_void_p, c_char_p, c_char_p, ERROR_OUT),
    "tidlinfer_options_free": (None, c_void_p),
    "tidlinfer_model_load": (c_void_p, c_char_p, c_void_p, ERROR_OUT),
    "tidlinfer_pool_new": (c_void_p, c_void_p, c_void_p, ERROR_OUT),
    "tidlinfer_tensor_new": (
        *(c_void_p, c_char_p, c_char_p),
        *(POINTER(c_int), c_uint, c_void_p, ERROR_OUT),
    ),
    "tidlinfer_tensor_unref": (None, c_void_p),
    "tidlinfer_stream_new": (c_void_p, c_void_p),
    "tidlinfer_stream_push_tensors": (c_int, c_void_p, POINTER(c_void_p), c_uint, ERROR_OUT),
    "tidlinfer_stream_pop": (c_void_p, c_void_p),
    "tidlinfer_result_get_error": (POINTER(Error), c_void_p),
    "tidlinfer_result_unref": (None, c_void_p),
}


def checked(function, *arguments):
    error = POINTER(Error)()
    result = function(*arguments, byref(error))
    if error:
        raise RuntimeError(error.contents.message.decode())
    return result


def open_library(build: Path) -> ctypes.CDLL:
    library = ctypes.CDLL(str(build / "lib" / "libtidlinfer.so"))
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def make_input(library: ctypes.CDLL, port: dict) -> int:
    array = peers.noise(port["shape"], port["dtype"])
    data = library.g_bytes_new(array.ctypes.data, array.nbytes)
    dims = (c_int * array.ndim)(*array.shape)
    dtype = port["dtype"].encode()
    tensor = checked(library.tidlinfer_tensor_new, None, dtype, dims, array.ndim, data)
    library.g_bytes_unref(data)
    return tensor


def load(build: Path, path: Path, streams: int, **settings: str) -> list[peers.Infer]:
    """The streams share one pool, which has the cores that this process may use."""
    library = open_library(build)
    options = library.tidlinfer_options_new()
    for name, value in {"device": "cpu", **settings}.items():
        checked(
            library.tidlinfer_options_set, options, name.replace("_", "-").encode(), value.encode()
        )
    model = checked(library.tidlinfer_model_load, bytes(path), options)
    pool = checked(library.tidlinfer_pool_new, model, options)
    report = subprocess.check_output([build / "tools/tidlinfer", "inspect", path, "--json"])
    ports = json.loads(report)["inputs"]

    def new_stream() -> peers.Infer:
        inputs = (c_void_p * len(ports))(*(make_input(library, port) for port in ports))
        stream = library.tidlinfer_stream_new(pool)

        def infer() -> None:
            checked(library.tidlinfer_stream_push_tensors, stream, inputs, len(inputs))
            result = library.tidlinfer_stream_pop(stream)
            if error := library.tidlinfer_result_get_error(result):
                raise RuntimeError(error.contents.message.decode())
            library.tidlinfer_result_unref(result)

        weakref.finalize(infer, library.g_object_unref, stream)
        for tensor in inputs:
            weakref.finalize(infer, library.tidlinfer_tensor_unref, tensor)
        return infer

    infers = [new_stream() for _ in range(streams)]
    library.g_object_unref(pool)
    library.g_object_unref(model)
    library.tidlinfer_options_free(options)
    return peers.warmed_up(infers)
