"""The calls that `check` makes. Between them they launch every GPU kernel."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tf_resampler._native import c_interface, loader
from tf_resampler._tf_private import disable_op_determinism

Array = np.ndarray[Any, Any]
_RESIZE = "ResamplerV2Resize"


@dataclass
class Trial:
    name: str
    op: str
    inputs: dict[str, Array]  # in the op's order
    attributes: dict[str, Any] = field(default_factory=dict)
    tolerance: float = 2e-5
    deterministic: bool = False

    @property
    def _samples(self) -> bool:
        return "warp" in self.inputs or "matrix" in self.inputs

    @functools.cached_property
    def expected(self) -> list[Array]:
        """From the general path, reached without TensorFlow."""
        arrays = list(self.inputs.values())
        inferred: dict[str, Any] = {
            "fills": "fill_value" in self.inputs,
            "scaled": "parameters" in self.inputs,
        }
        if self._samples:
            inferred["Twarp"] = c_interface.dtype_name(arrays[1])
        return c_interface.Kernels(loader.require().kernels).bind(
            self.op,
            arrays,
            lambda shape, like: np.empty(shape, np.uint8 if like is None else like.dtype),
            on_cpu=True,
            general_only=True,
            **inferred,
            **self.attributes,
        )()

    def _call(self, tensors: dict[str, tf.Tensor]) -> Any:
        optional = ["fill_value", "image_index"] if self._samples else []
        optional += ["parameters"] if self.op == _RESIZE else []
        lists = {name: [tensors[name]] if name in tensors else [] for name in optional}
        return getattr(loader.require().ops, self.op)(**(tensors | lists), **self.attributes)

    def error_on(self, device: str, xla: bool) -> float:
        """The largest, relative to the largest value. It is NaN if a result is."""
        # TensorFlow would take many traces of one method for a mistake, and warn.
        call: Any = functools.partial(self._call)
        call = tf.function(call, jit_compile=True, autograph=False) if xla else call
        if self.deterministic:
            tf.config.experimental.enable_op_determinism()
        try:
            with tf.device(device):
                results = call({name: tf.identity(x) for name, x in self.inputs.items()})
        finally:
            if self.deterministic:
                disable_op_determinism()
        errors = [
            np.abs(found.numpy().astype(float) - wanted).max() / np.abs(wanted).max()
            for found, wanted in zip(tf.nest.flatten(results), self.expected, strict=True)
            if wanted.size
        ]
        return float(np.max(errors))


def every_trial() -> list[Trial]:
    random = np.random.default_rng(0)

    def noise(*shape: int, dtype: type = np.float32) -> Array:
        return random.uniform(0, 100, shape).astype(dtype)

    def scene(
        size: tuple[int, ...], channels: int, batch: int = 2, dtype: type = np.float32
    ) -> Any:
        """Points near their own pixels, so that some cross the rim. A quarter are on centres."""
        grid = np.moveaxis(np.indices(size)[::-1], 0, -1)
        warp = grid + random.integers(-8, 9, (batch, *grid.shape)) / 4
        data, upstream = noise(2, batch, *size, channels, dtype=dtype)
        return {"data": data, "warp": warp.astype(np.float32), "grad_output": upstream}

    def forward(arrays: dict[str, Array], **more: Array) -> dict[str, Array]:
        return {"data": arrays["data"], "warp": arrays["warp"], **more}

    def resize(name: str, data: Array, *size: int, **attributes: Any) -> Trial:
        inputs = {"data": data, "layout": np.zeros((1, *size, 0), np.float32)}
        if "parameters" in attributes:
            inputs["parameters"] = np.array(attributes.pop("parameters"), np.float32)
        return Trial(name, _RESIZE, inputs, {"Tout": "float", **attributes})

    photo, features, stamps = scene((32, 32), 3), scene((6, 7), 16), scene((5, 6), 1, 9)
    halves, volume = scene((9, 8), 2, dtype=np.float16), scene((5, 6, 7), 1, dtype=np.float64)
    matrix = np.array([[[0.875, 0.25, -1], [-0.25, 1.125, 2], [0, 0.0078125, 1]]] * 2, np.float32)
    by_matrix = {"data": photo["data"], "matrix": matrix, "grad_output": photo["grad_output"]}
    small = scene((9, 8), 3)
    shrunk = {**small, "data": photo["data"], "warp": small["warp"] * 3 + noise(2, 9, 8, 2) / 300}
    sparse = {
        "data": noise(3, 4, 5),
        "row_starts": np.array([0, 2, 2, 5], np.int32),
        "columns": np.array([0, 1, 1, 2, 3], np.int32),
    }
    values, gradients = "ResamplerV2", "ResamplerV2Grad"
    return [
        Trial("values, 3 channels", values, forward(photo)),
        Trial("gradients, 3 channels", gradients, photo),
        Trial("gradients, 16 channels, reflect", gradients, features, {"fill_mode": "reflect"}),
        Trial("deterministic gradients", gradients, photo, deterministic=True),
        Trial("float16 gradients, cubic", gradients, halves, {"interpolation": "cubic"}, 2**-10),
        Trial(
            "float64 values, 3-D, lanczos3, wrap",
            values,
            forward(volume),
            {"interpolation": "lanczos3", "fill_mode": "wrap"},
            1e-12,
        ),
        Trial(
            "uint8 values, nearest, a fill value",
            values,
            forward(scene((9, 8), 3, dtype=np.uint8), fill_value=np.array(7, np.uint8)),
            {"interpolation": "nearest"},
            0,
        ),
        Trial(
            "gradient to a shared warp",
            gradients,
            {**stamps, "warp": stamps["warp"][:1]},
            {"shared_warp": True, "to_data": False},
        ),
        Trial("gradient to a perspective", "ResamplerV2MatrixGrad", by_matrix, {"to_data": False}),
        Trial(
            "gradients, runs that share a warp",
            gradients,
            {**stamps, "warp": stamps["warp"][:3]},
            {"repeats": 3},
        ),
        Trial("antialiased values", values, forward(shrunk), {"antialias": True}),
        Trial("antialiased gradients", gradients, shrunk, {"antialias": True}),
        resize(
            "resize, uint8, antialiased", noise(2, 20, 90, 3, dtype=np.uint8), 7, 9, antialias=True
        ),
        resize("resize, nearest, 16 channels", features["data"], 9, 5, interpolation="nearest"),
        resize(
            "resize by a scale, transposed",
            small["data"],
            6,
            5,
            parameters=[[1.3, 1.7], [0.4, -1]],
            interpolation="lanczos3",
            transposed=True,
        ),
        Trial("spline prefilter", "ResamplerV2Prefilter", {"data": noise(2, 40, 3)}),
        Trial("a sparse matrix on an axis", "ResamplerV2Axis", {**sparse, "weights": noise(5)}),
        Trial(
            "gradient to its weights",
            "ResamplerV2AxisProducts",
            {**sparse, "grad_output": noise(3, 3, 5)},
        ),
    ]
