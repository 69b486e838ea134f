"""Calls the ops of cc/ops/api.h through ctypes, without TensorFlow, for the tools and tests."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int32, c_int64, c_void_p
from pathlib import Path
from typing import Any, ClassVar

# A NumPy array or a PyTorch tensor.
Array = Any
# Allocates an array of this shape, with the dtype of the given array, or of bytes if that is None.
Allocate = Callable[[tuple[int, ...], Array | None], Array]

_TENSORFLOW_NAMES = {"float16": "half", "float32": "float", "float64": "double"}


# The structs of the C interface. An op's attributes need none, since they are passed as text.
class _Dim(ctypes.Structure):
    _fields_: ClassVar = [("size", c_int64), ("tag", c_int32)]


class _Shape(ctypes.Structure):
    _fields_: ClassVar = [("rank", c_int32), ("dims", POINTER(_Dim))]


class _Array(ctypes.Structure):
    _fields_: ClassVar = [("data", c_void_p), ("bytes", c_int64)]


class _Threads(ctypes.Structure):
    _fields_: ClassVar = [("count", c_int32), ("pool", c_void_p), ("schedule", c_void_p)]


class _Executor(ctypes.Structure):
    _fields_: ClassVar = [
        ("threads", POINTER(_Threads)),
        ("stream", c_void_p),
        ("scratch", c_void_p),
    ]


def dtype_name(array: Array) -> str:
    name = str(array.dtype).removeprefix("torch.")
    return _TENSORFLOW_NAMES.get(name, name)


def _text(value: object) -> str:
    if isinstance(value, list | tuple):
        return " ".join(map(_text, value))
    if isinstance(value, float):
        return str(struct.unpack("I", struct.pack("f", value))[0])
    return str(int(value) if isinstance(value, bool) else value)


def _address(array: Array) -> int:
    return int(array.data_ptr() if hasattr(array, "data_ptr") else array.ctypes.data)


def _arrays(arrays: Sequence[Array]) -> Any:
    return (_Array * len(arrays))(*(_Array(_address(array), array.nbytes) for array in arrays))


def _shape(sizes: Sequence[int]) -> _Shape:
    return _Shape(len(sizes), (_Dim * len(sizes))(*(_Dim(size, 0) for size in sizes)))


class Kernels:
    def __init__(self, library: ctypes.CDLL, nvrtc: Sequence[Path] = ()) -> None:
        self.library = library
        for name in ("call_prepare", "call_resolve", "call_run", "cuda_obstacle", "cuda_describe"):
            getattr(self.library, f"tfr_{name}").restype = c_char_p
        self.library.tfr_call_cuda_scratch_bytes.restype = c_int64
        for path in nvrtc:
            self.library.tfr_cuda_offer_nvrtc(bytes(path))

    def require_gpu(self) -> str:
        """Returns a description of the first GPU.

        Raises if its calls would fall back to the CPU.
        """
        _check(self.library.tfr_cuda_obstacle(0))
        return str(self.library.tfr_cuda_describe(0).decode())

    def bind(
        self,
        op: str,
        inputs: Sequence[Array],
        allocate: Allocate,
        deterministic: bool = False,
        on_cpu: bool = False,
        likes: Sequence[Array] = (),
        **attributes: object,
    ) -> Callable[[], list[Array]]:
        """Returns a function that runs the op, or queues it on the GPU, and gives its outputs.

        The inputs are dense, and `T` is the first one's dtype. Output i has the dtype of
        `likes[i]`, or else that of input i, or else `Tout`, which some input must have.
        """
        attributes = {"T": dtype_name(inputs[0]), **attributes}
        texts = {
            k.encode(): ctypes.create_string_buffer(_text(v).encode())
            for k, v in attributes.items()
        }
        shapes: list[tuple[int, ...]] = []

        def find(_: int, name: bytes) -> int | None:
            return ctypes.addressof(texts[name]) if name in texts else None

        def add(_: int, shape: _Shape) -> None:
            shapes.append(tuple(dim.size for dim in shape.dims[: shape.rank]))

        call = (c_int64 * 512)()  # a buffer larger than a TfrCall
        finder = CFUNCTYPE(c_void_p, c_void_p, c_char_p)(find)
        _check(self.library.tfr_call_prepare(call, op.encode(), finder, None))
        given = (_Shape * len(inputs))(*(_shape(array.shape) for array in inputs))
        adder = CFUNCTYPE(None, c_void_p, _Shape)(add)
        _check(self.library.tfr_call_resolve(call, given, deterministic, adder, None))

        likes = likes or [x for x in inputs if attributes.get("Tout") in (None, dtype_name(x))]
        outputs = [allocate(shape, likes[i]) for i, shape in enumerate(shapes)]
        scratch = allocate((self.library.tfr_call_cuda_scratch_bytes(call),), None)
        threads = _Threads(count=1)
        executor = _Executor(ctypes.pointer(threads) if on_cpu else None, None, _address(scratch))
        arguments = call, _arrays(inputs), _arrays(outputs), byref(executor)

        def run(_kept_alive: object = (inputs, scratch)) -> list[Array]:
            _check(self.library.tfr_call_run(*arguments))
            return outputs

        return run


def _check(error: bytes | None) -> None:
    if error:
        raise RuntimeError(error.decode())
