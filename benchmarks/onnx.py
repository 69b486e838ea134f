"""An exported `layers.Resampler` in onnxruntime, against a bare `GridSample` node."""

import functools
import os

import numpy as np
import tensorflow as tf

import tf_resampler
from benchmarks.timing import Call, Table, milliseconds, paired_ratio, ratio, shuffled_rounds

_SHAPES = [
    (32, 128, 128, 1),
    (2, 512, 512, 3),
    (1, 480, 640, 3),
    (4, 96, 128, 16),
    (2, 128, 128, 64),
]
_TRANSPOSED = """
    planes = Transpose <perm = [0, 3, 1, 2]> (x)
    samples = GridSample(planes, grid)
    y = Transpose <perm = [0, 2, 3, 1]> (samples)
"""


def _running(model: object, *inputs: np.ndarray) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    # Each session has its own threads, which would spin through the next one's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feeds = {given.name: x for given, x in zip(session.get_inputs(), inputs, strict=True)}
    return functools.partial(session.run, None, feeds)


def _exported(shape: tuple[int | None, ...], opset: int) -> object:
    import tf2onnx

    layer, specs = tf_resampler.layers.Resampler(), [shape, (*shape[:-1], 2)]
    function = tf.function(lambda data, warp: layer([data, warp]), autograph=False)
    return tf2onnx.convert.from_function(function, list(map(tf.TensorSpec, specs)), opset=opset)[0]


def _bare(nodes: str = "y = GridSample(x, grid)") -> object:
    from onnx import parser

    header = '<ir_version: 8, opset_import: ["" : 16]>'
    signature = "bare (float[?, ?, ?, ?] x, float[?, ?, ?, 2] grid) => (float[?, ?, ?, ?] y)"
    return parser.parse_model(f"{header} {signature} {{ {nodes} }}")


def onnx() -> None:
    tf_resampler.register_onnx_ops()
    names = ["opset 16", "opset 16, sizes unknown", "opset 15", "transposed"]
    table = Table("Time in onnxruntime over GridSample's", ["data", "GridSample, ms", *names])
    random = np.random.default_rng(0)
    for batch, height, width, channels in _SHAPES:
        data = random.random((batch, height, width, channels), np.float32)
        lattice = np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1)
        warp = np.float32([lattice + 4 * np.sin(lattice[..., ::-1] / 20 + n) for n in range(batch)])
        grid = np.float32((2 * warp + 1) / [width, height] - 1)
        known, unknown = (None, height, width, channels), (None, None, None, channels)
        models = [_exported(known, 16), _exported(unknown, 16), _exported(known, 15)]
        runs = [
            *(_running(m, data, warp) for m in models),
            _running(_bare(_TRANSPOSED), data, grid),
        ]
        calls = dict(zip(names, runs, strict=True))
        bare = _running(_bare(), np.ascontiguousarray(np.moveaxis(data, -1, 1)), grid)
        for call in calls.values():
            np.testing.assert_allclose(call()[0], np.moveaxis(bare()[0], 1, -1), atol=1e-3)
        rounds = shuffled_rounds({"bare": bare, **calls}, 9)
        table.add(
            " × ".join(map(str, data.shape)),
            milliseconds(min(times["bare"] for times in rounds)),
            *(ratio(paired_ratio(rounds, name, "bare")) for name in names),
        )
