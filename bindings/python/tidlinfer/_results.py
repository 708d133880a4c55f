"""Results as plain Python values, which owe nothing to the library once they are read."""

import ctypes
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._library import c, owning, read_error


class Box(NamedTuple):
    """In the picture's pixels."""

    x: float
    y: float
    width: float
    height: float


class Class(NamedTuple):
    label: str
    class_id: int
    score: float


@dataclass(frozen=True, eq=False)
class Grid:
    """A mask of booleans or a map of floats: rows of `values`, stretched over `box`."""

    box: Box
    values: NDArray[Any]


@dataclass(frozen=True, eq=False)
class Object:
    """Something that a model found. What the model does not give is None, or empty."""

    label: str
    class_id: int
    score: float
    box: Box
    keypoints: NDArray[np.float32] | None  # A row of x, y and score for each.
    mask: Grid | None
    corners: NDArray[np.float32] | None  # Four rows of x and y, for a box that is turned.
    text: str | None
    embedding: NDArray[np.float32] | None
    maps: dict[str, Grid]  # Such as "depth" or "matte".


@dataclass(frozen=True, eq=False)
class Result:
    """What a model says about one picture. Objects and classes come best first."""

    objects: list[Object]
    classes: list[Class]
    segments: list[Object]
    whole: Object | None  # Has the text, embedding or maps of the whole picture.
    tensors: dict[str, NDArray[Any]]

    @property
    def boxes(self) -> NDArray[np.float32]:
        """A row of x, y, width and height for each object."""
        return np.array([found.box for found in self.objects], np.float32).reshape(-1, 4)

    @property
    def scores(self) -> NDArray[np.float32]:
        return np.array([found.score for found in self.objects], np.float32)

    @property
    def class_ids(self) -> NDArray[np.int32]:
        return np.array([found.class_id for found in self.objects], np.int32)


def copy_array(address: int, dtype: DTypeLike, *shape: int) -> NDArray[Any]:
    array = np.empty(shape, dtype)
    ctypes.memmove(array.ctypes.data, address, array.nbytes)
    return array


def read_mask(mask: Any) -> Grid:
    runs = copy_array(mask.items, np.uint32, mask.n_items)
    cells = np.repeat(np.arange(len(runs)) % 2 == 1, runs.astype(np.intp))
    return Grid(Box(*mask.box), cells.reshape(mask.columns, mask.rows).T)


def read_maps(pointer: Any) -> Iterator[tuple[str, Grid]]:
    with owning(c.tidlinfer_object_list_attributes(pointer), c.g_ptr_array_unref) as names:
        for name in names.contents.pdata[: names.contents.len]:
            if found := c.tidlinfer_object_get_map(pointer, name):
                grid = found.contents
                values = copy_array(grid.items, np.float32, grid.rows, grid.columns)
                yield name.decode(), Grid(Box(*grid.box), values)


def read_numbers(pointer: Any, name: bytes, *shape: int) -> NDArray[np.float32] | None:
    size = ctypes.c_uint()
    address = c.tidlinfer_object_get_numbers(pointer, name, size)
    return copy_array(address, np.float32, size.value).reshape(shape) if address else None


def read_object(pointer: Any) -> Object:
    found, text = pointer.contents, c.tidlinfer_object_get_text(pointer, b"text")
    n_points = found.n_keypoints
    return Object(
        label=found.label.decode(),
        class_id=found.class_id,
        score=found.score,
        box=Box(*found.box),
        keypoints=copy_array(found.keypoints, np.float32, n_points, 3) if n_points else None,
        mask=read_mask(found.mask.contents) if found.mask else None,
        corners=read_numbers(pointer, b"corners", -1, 2),
        text=None if text is None else text.decode(),
        embedding=read_numbers(pointer, b"embedding", -1),
        maps=dict(read_maps(pointer)),
    )


def read_class(pointer: Any) -> Class:
    return Class(pointer.contents.label.decode(), pointer.contents.class_id, pointer.contents.score)


def read_tensor(tensor: int) -> NDArray[Any]:
    rank = ctypes.c_uint()
    dims = c.tidlinfer_tensor_get_dims(tensor, rank)
    address = c.g_bytes_get_data(c.tidlinfer_tensor_get_data(tensor), None)
    return copy_array(address, c.tidlinfer_tensor_get_dtype(tensor).decode(), *dims[: rank.value])


def read_result(result: int) -> Result:
    def items(get: Any) -> Iterator[Any]:
        return takewhile(bool, (get(result, index) for index in count()))

    if error := c.tidlinfer_result_get_error(result):
        raise read_error(error.contents)
    tensors: dict[str, NDArray[Any]] = {}
    for index, tensor in enumerate(items(c.tidlinfer_result_get_tensor)):
        name = (c.tidlinfer_tensor_get_name(tensor) or b"").decode(errors="replace")
        tensors[f"{name}:{index}" if name in tensors else name] = read_tensor(tensor)
    whole = c.tidlinfer_result_get_whole(result)
    return Result(
        objects=[*map(read_object, items(c.tidlinfer_result_get_object))],
        classes=[*map(read_class, items(c.tidlinfer_result_get_class))],
        segments=[*map(read_object, items(c.tidlinfer_result_get_segment))],
        whole=read_object(whole) if whole else None,
        tensors=tensors,
    )
