"""libtidlinfer's public API, through ctypes. Calls release the interpreter's lock."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ctypes import POINTER, Structure, c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import Any

SONAME = "libtidlinfer.so.0"
CODES = ("file", "invalid-model", "unsupported", "limit", "setting", "input", "device")


class Error(Exception):
    """A failure of the engine. `code` is its kind, such as "file", "setting" or "input"."""

    def __init__(self, message: str, code: str = "device") -> None:
        super().__init__(message)
        self.code = code


class GError(Structure):
    _fields_ = (("domain", c_uint), ("code", c_int), ("message", c_char_p))


class GPtrArray(Structure):
    _fields_ = (("pdata", POINTER(c_char_p)), ("len", c_uint))


class Grid(Structure):
    """TidlInferMask and TidlInferMap, which differ in the type of their items."""

    _fields_ = (
        ("box", c_float * 4),
        ("columns", c_int),
        ("rows", c_int),
        ("n_items", c_uint),
        ("items", c_void_p),
    )


class Class(Structure):
    _fields_ = (("label", c_char_p), ("class_id", c_int), ("score", c_float))


class Object(Structure):
    _fields_ = (
        ("label", c_char_p),
        ("class_id", c_int),
        ("score", c_float),
        ("box", c_float * 4),
        ("n_keypoints", c_uint),
        ("keypoints", c_void_p),
        ("mask", POINTER(Grid)),
    )


P, FAILURE = c_void_p, POINTER(POINTER(GError))
# The result's type, and then the parameters'.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "g_bytes_get_data": (P, P, POINTER(c_size_t)),
    "g_bytes_new": (P, P, c_size_t),
    "g_bytes_unref": (None, P),
    "g_error_free": (None, P),
    "g_object_unref": (None, P),
    "g_ptr_array_unref": (None, P),
    "tidlinfer_description_new": (P, P, P, FAILURE),
    "tidlinfer_error_quark": (c_uint,),
    "tidlinfer_image_new_from_bytes": (P, c_char_p, c_int, c_int, P, FAILURE),
    "tidlinfer_image_unref": (None, P),
    "tidlinfer_model_load": (P, c_char_p, P, FAILURE),
    "tidlinfer_object_get_map": (POINTER(Grid), P, c_char_p),
    "tidlinfer_object_get_numbers": (P, P, c_char_p, POINTER(c_uint)),
    "tidlinfer_object_get_text": (c_char_p, P, c_char_p),
    "tidlinfer_object_list_attributes": (POINTER(GPtrArray), P),
    "tidlinfer_options_free": (None, P),
    "tidlinfer_options_new": (P,),
    "tidlinfer_options_set": (c_int, P, c_char_p, c_char_p, FAILURE),
    "tidlinfer_pool_get_capacity": (c_uint, P),
    "tidlinfer_pool_new": (P, P, P, FAILURE),
    "tidlinfer_pool_pop_warning": (POINTER(GError), P),
    "tidlinfer_result_get_class": (POINTER(Class), P, c_uint),
    "tidlinfer_result_get_error": (POINTER(GError), P),
    "tidlinfer_result_get_object": (POINTER(Object), P, c_uint),
    "tidlinfer_result_get_segment": (POINTER(Object), P, c_uint),
    "tidlinfer_result_get_tensor": (P, P, c_uint),
    "tidlinfer_result_get_whole": (POINTER(Object), P),
    "tidlinfer_result_unref": (None, P),
    "tidlinfer_stream_drain": (None, P),
    "tidlinfer_stream_new": (P, P),
    "tidlinfer_stream_pop": (P, P),
    "tidlinfer_stream_push_image": (c_int, P, P, P, P, FAILURE),
    "tidlinfer_stream_push_tensors": (c_int, P, P, c_uint, FAILURE),
    "tidlinfer_tensor_get_data": (P, P),
    "tidlinfer_tensor_get_dims": (POINTER(c_int), P, POINTER(c_uint)),
    "tidlinfer_tensor_get_dtype": (c_char_p, P),
    "tidlinfer_tensor_get_name": (c_char_p, P),
    "tidlinfer_tensor_new": (P, c_char_p, c_char_p, P, c_uint, P, FAILURE),
    "tidlinfer_tensor_unref": (None, P),
}


def open_library() -> ctypes.CDLL:
    # A second engine could not register its GObject types.
    with suppress(OSError):
        return ctypes.CDLL(SONAME, os.RTLD_NOLOAD)
    own = Path(__file__).with_name("libengine.so")
    return ctypes.CDLL(str(own) if own.exists() else SONAME)


c = open_library()
for name, (result, *parameters) in PROTOTYPES.items():
    getattr(c, name).restype, getattr(c, name).argtypes = result, parameters


def read_error(error: GError) -> Error:
    is_known = error.domain == c.tidlinfer_error_quark() and error.code < len(CODES)
    return Error(
        error.message.decode(errors="replace"), CODES[error.code] if is_known else "device"
    )


def check(function: Any, *arguments: object) -> Any:
    """Calls a function whose last parameter is a GError, and raises that."""
    error = POINTER(GError)()
    value = function(*arguments, ctypes.byref(error))
    if error:
        with owning(error, c.g_error_free):
            raise read_error(error.contents)
    return value


@contextmanager
def owning(pointer: Any, free: Any) -> Iterator[Any]:
    try:
        yield pointer
    finally:
        free(pointer)
