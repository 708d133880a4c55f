"""A model, its pool of devices and its description, as one object."""

import ctypes
import os
import warnings
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._library import Error, c, check, owning, read_error
from ._results import Result, read_result

Setting = str | float | os.PathLike[str] | Sequence[str | float]
ChannelOrder = Literal["rgb", "bgr"]

FORMATS = {"rgb": {1: b"GRAY8", 3: b"RGB", 4: b"RGBA"}, "bgr": {1: b"GRAY8", 3: b"BGR", 4: b"BGRA"}}


def to_text(value: Setting) -> bytes:
    if isinstance(value, bool):
        return b"true" if value else b"false"
    if isinstance(value, list | tuple | np.ndarray):
        return b",".join(map(to_text, value))
    text = os.fsencode(value if isinstance(value, os.PathLike) else str(value))
    if b"\0" in text:
        raise Error(f"{value!r} has a null character", "setting")
    return text


def copy_bytes(array: NDArray[Any]) -> AbstractContextManager[int]:
    """A copy, since callers reuse their arrays while a request is in flight."""
    packed = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
    return owning(c.g_bytes_new(packed.ctypes.data, packed.nbytes), c.g_bytes_unref)


def make_image(picture: ArrayLike, order: ChannelOrder) -> AbstractContextManager[int]:
    pixels = np.asarray(picture)
    channels = {2: 1, 3: pixels.shape[-1] if pixels.ndim else 0}.get(pixels.ndim, 0)
    if order not in FORMATS:
        raise Error(f'order must be "rgb" or "bgr", not {order!r}', "setting")
    if pixels.dtype != np.uint8 or channels not in FORMATS[order]:
        raise Error(
            "a picture must be uint8, of height x width with 1, 3 or 4 channels last, "
            f"not {pixels.dtype} of {pixels.shape}; for tensors, use run()",
            "input",
        )
    height, width = pixels.shape[:2]
    with copy_bytes(pixels) as data:
        image = check(
            c.tidlinfer_image_new_from_bytes, FORMATS[order][channels], width, height, data
        )
    return owning(image, c.tidlinfer_image_unref)


def make_tensor(values: ArrayLike) -> AbstractContextManager[int]:
    array = np.asarray(values)
    dims = (ctypes.c_int * array.ndim)(*array.shape)
    with copy_bytes(array) as data:
        tensor = check(
            c.tidlinfer_tensor_new, None, array.dtype.name.encode(), dims, len(dims), data
        )
    return owning(tensor, c.tidlinfer_tensor_unref)


def free_in(process: int, free: Any, pointer: int) -> None:
    """A forked child would wait for threads that it does not have."""
    if os.getpid() == process:
        free(pointer)


class Model:
    """A model file, compiled for this machine. Any number of threads may use one at once.

    Options are those of the `tidlinfer` element, with _ for -, such as `threshold=0.5`,
    `classes=["cat", "dog"]` and `device="cpu"`.
    """

    def __init__(self, path: str | os.PathLike[str], **options: Setting) -> None:
        self._process = os.getpid()
        self._options = self._keep(c.tidlinfer_options_new(), c.tidlinfer_options_free)
        for name, value in options.items():
            check(
                c.tidlinfer_options_set,
                self._options,
                to_text(name.replace("_", "-")),
                to_text(value),
            )
        self._model = self._keep(check(c.tidlinfer_model_load, to_text(path), self._options))
        self._pool = self._keep(check(c.tidlinfer_pool_new, self._model, self._options))

    def __call__(self, picture: ArrayLike, order: ChannelOrder = "rgb") -> Result:
        """Looks at one picture of any size. Give OpenCV's pictures with `order="bgr"`."""
        (result,) = self.map([picture], order)
        return result

    def map(self, pictures: Iterable[ArrayLike], order: ChannelOrder = "rgb") -> Iterator[Result]:
        """Yields the results in order, and reads ahead to keep every core busy.

        A recurrent model carries its state from each picture to the next.
        """
        with self._open_stream() as stream:
            in_flight = 0
            for picture in pictures:
                with make_image(picture, order) as image:
                    check(c.tidlinfer_stream_push_image, stream, self._description, image, None)
                in_flight += 1
                while in_flight >= c.tidlinfer_pool_get_capacity(self._pool):
                    in_flight -= 1
                    yield self._pop(stream)
            c.tidlinfer_stream_drain(stream)
            for _ in range(in_flight):
                yield self._pop(stream)

    def run(self, *inputs: ArrayLike) -> dict[str, NDArray[Any]]:
        """Gives the outputs for an array for each input, in the model's own type and shape."""
        with self._open_stream() as stream, ExitStack() as stack:
            tensors = [stack.enter_context(make_tensor(each)) for each in inputs]
            listed = (ctypes.c_void_p * len(tensors))(*tensors)
            check(c.tidlinfer_stream_push_tensors, stream, listed, len(listed))
            c.tidlinfer_stream_drain(stream)
            return self._pop(stream).tensors

    def __reduce__(self) -> str:
        raise TypeError("a Model cannot be copied or pickled; share it, or load it again")

    @cached_property
    def _description(self) -> int:
        """Made late, since a model that takes only tensors has none."""
        return self._keep(check(c.tidlinfer_description_new, self._model, self._options))

    def _keep(self, pointer: int, free: Any = c.g_object_unref) -> int:
        # At exit, another thread may still be using it.
        weakref.finalize(self, free_in, self._process, free, pointer).atexit = False
        return pointer

    def _open_stream(self) -> AbstractContextManager[int]:
        if os.getpid() != self._process:
            raise Error("a model's threads do not survive a fork; load it in this process")
        return owning(c.tidlinfer_stream_new(self._pool), c.g_object_unref)

    def _pop(self, stream: int) -> Result:
        with owning(c.tidlinfer_stream_pop(stream), c.tidlinfer_result_unref) as result:
            while warning := c.tidlinfer_pool_pop_warning(self._pool):
                with owning(warning, c.g_error_free):
                    warnings.warn(str(read_error(warning.contents)), RuntimeWarning, stacklevel=3)
            return read_result(result)
