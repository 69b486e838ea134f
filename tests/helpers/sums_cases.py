"""The calls whose results are stored from torchvision and from Addons. It imports neither."""

import numpy as np

_random = np.random.RandomState(0)  # whose stream never changes


def noise(*shape):
    return _random.standard_normal(shape).astype(np.float32)


def upstream_like(shape):
    return np.cos(np.arange(np.prod(shape), dtype=np.float32)).reshape(shape)


FEATURES, OTHERS = noise(2, 2, 9, 11, 4)
# As (y1, x1, y2, x2). They cross the rim, are tiny, are inverted, and lie on pixel centres.
BOXES = np.float32(
    [
        [1.3, 2.1, 15.2, 19.7],
        [-7, -5, 9.9, 30.1],
        [4.2, 4.2, 4.3, 4.6],
        [9, 12, 3, 2],
        [2, 4, 14, 20],
    ]
)
INDICES = [1, 0, 1, 0, 0]
ALIGNMENTS = [
    {"sampling_ratio": ratio, "aligned": aligned} for ratio in (0, 2) for aligned in (True, False)
]

PYRAMID = [noise(2, 256 // n, 192 // n, 2) for n in (8, 16, 32)]
SIDES = np.float32(
    [[20, 30], [111, 112], [112, 112], [223, 224], [224, 224], [448, 448], [900, 700]]
)
PYRAMID_BOXES = np.concatenate([0 * SIDES + 3, SIDES + 3], 1)

# Each has its offsets, filters and mask, and then its keywords.
CONVOLUTIONS = [
    (noise(2, 9, 11, 18), noise(3, 3, 4, 3), noise(2, 9, 11, 9), {"padding": 1}),
    (
        noise(2, 3, 9, 24),
        noise(3, 2, 2, 6),
        noise(2, 3, 9, 12),
        {"padding": (0, 1), "strides": (3, 1), "dilations": (1, 4)},
    ),
    (np.zeros((2, 7, 9, 18), np.float32), noise(3, 3, 4, 2), noise(2, 7, 9, 9), {"padding": 0}),
]

# kernel_size, max_displacement, stride_1, stride_2 and pad.
COSTS = [
    (1, 2, 1, 1, 2),
    (1, 4, 1, 2, 4),
    (3, 2, 1, 2, 4),
    (1, 3, 2, 2, 0),
    (3, 1, 2, 1, 0),
    (1, 1, 2, 1, 1),
    (3, 2, 3, 2, 4),
]


def cost_results(layer_class):
    """Values and gradients, from Addons' layer or from ours."""
    import tensorflow as tf

    found = {}
    for settings in COSTS:
        for layout, order in (("channels_last", (0, 1, 2, 3)), ("channels_first", (0, 3, 1, 2))):
            inputs = [tf.constant(x.transpose(order)) for x in (FEATURES, OTHERS)]
            with tf.GradientTape() as tape:
                tape.watch(inputs)
                costs = layer_class(*settings, layout)(inputs)
            gradients = tape.gradient(costs, inputs, tf.constant(upstream_like(costs.shape)))
            for name, x in zip(("costs", "a", "b"), (costs, *gradients), strict=True):
                if layout == "channels_last" or settings == COSTS[2]:
                    found[f"{settings} {layout} {name}"] = tf.convert_to_tensor(x).numpy()
    return found
