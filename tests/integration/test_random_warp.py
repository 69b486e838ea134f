"""`layers.RandomWarp`. Images that hold their own coordinates show which map was drawn."""

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.support import (
    BAD_ARGUMENT,
    BEST_BACKEND,
    HAS_KERNELS,
    Case,
    gradients,
    op_types,
    run_python,
)
from tf_resampler.layers import RandomWarp

keras = tf.keras
ALL = {"rotation": 0.1, "zoom": 0.2, "shear": 0.1, "translation": 0.05, "flip": (0, 1), "seed": 1}
keras_3 = pytest.mark.skipif(not hasattr(keras, "ops"), reason="compares with Keras 3")

_REPLICAS = """
    import numpy as np, tensorflow as tf
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    from tf_resampler.layers import RandomWarp
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    image = tf.random.uniform((1, 8, 8, 1), seed=0)
    with strategy.scope():
        layers = [RandomWarp(0.3, elastic=1, seed=5) for _ in range(2)]
    draws = []
    for layer in (*layers, RandomWarp(0.3, seed=5)):
        step = tf.function(lambda: strategy.run(lambda: layer(image, training=True)).values)
        draws.append([x.numpy().tobytes() for _ in range(2) for x in step()])
        assert len(set(draws[-1])) == 4
    assert draws[0] == draws[1]
    examples = tf.data.Dataset.from_tensors(image).repeat(3).map(layers[0])
    assert len({x.numpy().tobytes() for x in examples}) == 3
"""


def coordinates(batch, *spatial):
    return np.repeat(reference.pixel_grid(*spatial), batch, 0)


class RandomWarpTest(Case):
    backend = BEST_BACKEND

    def test_points_and_masks_land_where_their_pixels_do(self):
        for shape, size, elastic in (
            ((40, 48), None, 0),
            ((40, 48), (50, 44), 2),
            ((20, 24, 22), None, 1),
        ):
            rank, image = len(shape), coordinates(3, *shape)
            labels = (2**40 + np.arange(image[..., 0].size)).reshape(3, *shape)
            points = np.float32(shape[::-1] * self.random.uniform(0.4, 0.6, (3, 6, rank)))
            layer = RandomWarp(
                **ALL, elastic=elastic, rank=rank, spacing=12, size=size, fill_mode="nearest"
            )
            found = layer(
                {
                    "images": image,
                    "segmentation_masks": labels,
                    "keypoints": points,
                    "id": labels[:, 0],
                }
            )
            shown = tfr.resampler(found["images"], found["keypoints"], interpolation="cubic")
            self.assertAllClose(shown, points, 0, 0.01)
            picked = np.unravel_index(found["segmentation_masks"] - 2**40, labels.shape)
            self.assertAllClose(np.stack(picked[:0:-1], -1), found["images"], 0, 0.5001)
            self.assertAllEqual(found["id"], labels[:, 0])
            self.assertGreater(np.abs(found["images"][0] - found["images"][1]).mean(), 0.5)

    def test_points_are_followed_through_folds_and_out_of_the_picture(self):
        points = np.float32(self.random.uniform(10, 30, (4, 30, 2)))
        found = RandomWarp(elastic=25, spacing=50, size=(200, 200), seed=2)(
            {"images": coordinates(4, 40, 40), "keypoints": points}
        )
        inside = ((found["keypoints"] > 2) & (found["keypoints"] < 197)).numpy().all(-1)
        shown = tfr.resampler(found["images"], found["keypoints"], interpolation="cubic")
        self.assertAllClose(shown[inside], points[inside], 0, 0.02)
        self.assertGreater(inside.mean(), 0.8)
        layer = RandomWarp(translation=[(0, 0), (0.5, 0.5)], elastic=1e-4, indexing="ij")
        found = layer(
            {"images": np.ones((4, 10, 1)), "keypoints": np.float32([[1, 8], [np.nan, 0]])}
        )
        self.assertAllClose(found["keypoints"][0], [1, 13], 0, 2e-3)
        self.assertTrue(np.isnan(found["keypoints"][1, 0]))

    def test_boxes_hold_their_pixels_in_every_format(self):
        mask = np.zeros((2, 60, 80), np.uint8)
        mask[:, 20:40, 24:60] = 1
        formats = {
            "xyxy": [24, 20, 60, 40],
            "yxyx": [20, 24, 40, 60],
            "xywh": [24, 20, 36, 20],
            "center_yxhw": [30, 42, 20, 36],
            "rel_center_xywh": [42 / 80, 0.5, 36 / 80, 1 / 3],
        }
        for name, box in formats.items():
            layer = RandomWarp(
                **ALL,
                elastic=2,
                spacing=16,
                size=(240, 320),
                fill_mode="constant",
                bounding_box_format=name,
            )
            boxes = {
                "boxes": np.float32([[box, [5] * 4, [0] * 4]] * 2),
                "labels": np.int32([[3, -1, 0]] * 2),
            }
            found = layer(
                {"images": mask[..., None], "segmentation_masks": mask, "bounding_boxes": boxes}
            )
            moved = found["bounding_boxes"]
            self.assertAllEqual(moved["boxes"][:, 1:], boxes["boxes"][:, 1:])
            self.assertAllEqual(moved["labels"], boxes["labels"])
            for ours, pixels in zip(
                moved["boxes"][:, 0].numpy(), found["segmentation_masks"], strict=True
            ):
                (top, left), (bottom, right) = (
                    np.argwhere(pixels).min(0),
                    np.argwhere(pixels).max(0) + 1,
                )
                x, y, w, h = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
                expected = {
                    "xyxy": [left, top, right, bottom],
                    "yxyx": [top, left, bottom, right],
                    "xywh": [left, top, w, h],
                    "center_yxhw": [y, x, h, w],
                }
                self.assertAllClose(
                    ours * ([320, 240] * 2 if "rel" in name else 1),
                    expected.get(name, [x, y, w, h]),
                    0,
                    2.5,
                )

    def test_boxes_are_clipped_and_those_that_leave_become_padding(self):
        boxes = {
            "boxes": tf.ragged.constant([[[2.0, 1, 7, 3], [6, 1, 9, 3]], []], ragged_rank=1),
            "labels": tf.ragged.constant([[4, 5], []]),
        }
        layer = RandomWarp(translation=[(0, 0), (0.5, 0.5)], bounding_box_format="xyxy")
        found = layer({"images": tf.ones((2, 4, 10, 1)), "bounding_boxes": boxes})["bounding_boxes"]
        self.assertAllClose(found["boxes"][0], [[7, 1, 10, 3], [0] * 4])
        self.assertEqual(found["labels"].to_list(), [[4, -1], []])

    @keras_3
    def test_ranges_mean_what_they_do_in_keras(self):
        image, layers = self.noise(2, 12, 16, 3), keras.layers
        for ours, theirs in (
            (RandomWarp(rotation=(0.1, 0.1)), layers.RandomRotation((0.1, 0.1))),
            (RandomWarp(zoom=(0.3, 0.3)), layers.RandomZoom((0.3, 0.3))),
            (RandomWarp(translation=(0.1, 0.1)), layers.RandomTranslation((0.1, 0.1), (0.1, 0.1))),
        ):
            ramp = coordinates(1, 12, 16)
            self.assertAllClose(ours(ramp)[:, 4:8, 6:10], theirs(ramp)[:, 4:8, 6:10], 0, 1e-4)
        self.assertAllEqual(RandomWarp()(image), image)

    def test_draws_fill_their_ranges(self):
        image, points = tf.zeros((2000, 1, 1, 1)), np.float32([[[0, 0], [1, 0], [0, 1]]] * 2000)

        def matrices(**settings):
            found = RandomWarp(**settings, seed=0)({"images": image, "keypoints": points})[
                "keypoints"
            ]
            return np.linalg.inv(np.swapaxes(found[:, 1:] - found[:, :1], 1, 2))

        def fills(values, low, high):
            self.assertAllClose(
                np.quantile(values, [0, 0.5, 1]),
                [low, (low + high) / 2, high],
                0,
                0.04 * (high - low),
            )

        m = matrices(rotation=0.2)
        fills(np.arctan2(m[:, 1, 0], m[:, 0, 0]) / 2 / np.pi, -0.2, 0.2)
        m = matrices(zoom=(-0.5, 0.1))
        fills(m[:, 0, 0], 0.5, 1.1), self.assertAllClose(m[:, 0, 0], m[:, 1, 1])
        m = matrices(shear=[(0, 0), (0.1, 0.3)])
        fills(abs(m[:, 0, 1]), 0.1, 0.3), self.assertAllClose(m[:, 1, 0], np.zeros(2000))
        self.assertNear(np.mean(m[:, 0, 1] > 0), 0.5, 0.04)
        m = matrices(flip="horizontal")
        (
            self.assertNear(np.mean(m[:, 0, 0]), 0, 0.08),
            self.assertAllClose(m[:, 1, 1], np.ones(2000)),
        )
        ramp = coordinates(500, 40, 40)
        moves = RandomWarp(elastic=3, spacing=10, seed=0)(ramp)[:, 20, 20] - 20
        # On a control point, each axis weighs three of them by 1/6, 4/6 and 1/6.
        self.assertNear(np.std(moves), 3 * 0.5, 0.1)

    def test_outside_training_it_only_resizes(self):
        image, mask = self.noise(2, 8, 12, 3), self.random.integers(0, 9, (2, 8, 12, 1), np.uint8)
        self.assertAllEqual(RandomWarp(**ALL)(image, training=False), image)
        layer = RandomWarp(**ALL, elastic=2, size=(4, 30), bounding_box_format="xyxy")
        boxes = np.float32([[[2, 2, 12, 7]]] * 2)
        found = layer(
            {"images": image, "segmentation_masks": mask, "bounding_boxes": boxes}, training=False
        )
        self.close(found["images"], tf.image.resize(image, (4, 30)), 1e-5)
        self.assertAllEqual(found["segmentation_masks"], tf.image.resize(mask, (4, 30), "nearest"))
        self.close(found["bounding_boxes"], boxes * [2.5, 0.5, 2.5, 0.5], 1e-6)

    def test_layouts_and_dtypes(self):
        image = self.random.integers(0, 255, (1, 9, 11, 3), np.uint8)
        expected = RandomWarp(**ALL, elastic=1)(image)
        self.assertEqual(expected.dtype, tf.float32)
        self.assertAllEqual(RandomWarp(**ALL, elastic=1)(image[0]), expected[0])
        first = RandomWarp(**ALL, elastic=1, data_format="channels_first")(
            np.moveaxis(image, -1, 1)
        )
        self.assertAllEqual(np.moveaxis(first, 1, -1), expected)
        record = {
            "images": image,
            "segmentation_masks": np.full((1, 9, 11), 1002, np.float32),
            "keypoints": np.float32([[[1001.25, 0]]]),
        }
        found = RandomWarp(dtype="mixed_bfloat16")(record)
        self.assertEqual(found["images"].dtype, tf.bfloat16)
        for key in ("segmentation_masks", "keypoints"):
            self.assertAllEqual(found[key], record[key])

    def test_a_seed_gives_one_sequence_in_any_mode(self):
        record = {"images": tf.constant(self.noise(2, 9, 11, 3)), "keypoints": tf.ones((2, 3, 2))}
        eager, traced = RandomWarp(**ALL, elastic=1), RandomWarp(**ALL, elastic=1)
        spec = {
            "images": tf.TensorSpec([None, None, None, 3]),
            "keypoints": tf.TensorSpec([None, None, 2]),
        }
        run = tf.function(lambda x: traced(x), input_signature=[spec])
        draws = [eager(record) for _ in range(2)]
        self.assertNotAllClose(*(draw["images"] for draw in draws))
        for draw in draws:
            self.assertAllClose(run(record), draw, 0, 1e-3)
        layer = RandomWarp(**ALL)
        examples = tf.data.Dataset.from_tensors(record["images"][0]).repeat(50).map(layer, 4)
        self.assertLen({x.numpy().tobytes() for x in examples}, 50)
        types = op_types(tf.function(lambda x: layer(x)).get_concrete_function(record["images"]))
        ours = [kind for kind in types if "Resampler" in kind]
        self.assertEqual(ours, ["ResamplerV2Matrix"] if HAS_KERNELS else [])

    def test_gradients_are_the_transpose(self):
        image, upstream = self.noise(2, 2, 9, 11, 1)
        for elastic in (0, 2):
            result, gradient = gradients(
                RandomWarp(**ALL, elastic=elastic), image, upstream=upstream
            )
            self.assertNear(np.sum(result * upstream), np.sum(gradient * image), 1e-4)

        def landed(points):
            layer = RandomWarp(**ALL, elastic=2, spacing=8, dtype="float64")
            return layer({"images": np.float64(image), "keypoints": points})["keypoints"]

        points, move = 4 + self.noise(2, 2, 3, 2, dtype=float)
        change = (
            np.sum(
                landed(tf.constant(points + 1e-5 * move))
                - landed(tf.constant(points - 1e-5 * move))
            )
            / 2e-5
        )
        self.close(np.sum(gradients(landed, points)[1] * move), change, 1e-3)

    def test_a_model_trains_under_xla_and_is_stored(self):
        self.compiled(None)
        layer = RandomWarp(
            **ALL, elastic=1, size=(6, 6), fill_value=[1, 2, 3], fill_mode="constant"
        )
        model = keras.Sequential([keras.Input((8, 9, 3)), layer, keras.layers.Conv2D(1, 1)])
        self.assertEqual(tuple(model.output_shape), (None, 6, 6, 1))
        model.compile(keras.optimizers.SGD(0.0), "mse", jit_compile=True)
        images = self.noise(4, 8, 9, 3)
        losses = model.fit(
            images, np.zeros((4, 6, 6, 1)), epochs=3, shuffle=False, verbose=0
        ).history["loss"]
        self.assertLen(set(losses), 3)
        path = f"{self.get_temp_dir()}/model.keras"
        model.save(path)
        loaded = keras.models.load_model(path)
        self.assertEqual(loaded.layers[0].get_config(), layer.get_config())
        self.close(loaded.predict(images, verbose=0), model(images, training=False), 1e-5)

    @pytest.mark.exhaustive
    def test_points_under_xla(self):
        layer, points = RandomWarp(**ALL, elastic=1, spacing=8), 10 + self.noise(2, 3, 2)
        found = self.compiled(lambda x: layer(x))(
            {"images": coordinates(2, 20, 20), "keypoints": points}
        )
        self.assertAllClose(
            tfr.resampler(found["images"], found["keypoints"], interpolation="cubic"),
            points,
            0,
            0.01,
        )

    def test_replicas_draw_different_maps(self):
        run_python(_REPLICAS)

    def test_bad_input(self):
        for settings, cause in (
            ({"rotation": (0.2, 0.1)}, "rotation is out of order"),
            ({"shear": -1}, "shear is out of order"),
            ({"zoom": 1}, "zoom must stay above -1"),
            ({"translation": (1, 2, 3)}, "translation must be a number"),
            ({"flip": [2]}, "unknown axis"),
            ({"elastic": -1}, "elastic must be"),
            ({"spacing": 0}, "spacing must be"),
            ({"rank": 4}, "rank must be"),
            ({"bounding_box_format": "xyz"}, "bounding_box_format must be one of"),
        ):
            with self.assertRaisesRegex(ValueError, cause):
                RandomWarp(**settings)
        image = tf.ones((2, 4, 5, 1))
        for inputs, cause in (
            (image[0, 0], "images must have 2 spatial axes"),
            ({"keypoints": tf.ones((2, 4, 2))}, "the key 'images'"),
            (
                {"images": image, "segmentation_masks": image[:, 1:]},
                "masks must have the batch and size",
            ),
            (
                {"images": image, "keypoints": tf.ones((2, 4, 4))},
                r"keypoints must have shape \[B, ..., 2",
            ),
            ({"images": image, "keypoints": tf.ones((3, 4, 2))}, "keypoints must have a batch"),
            (
                {"images": image, "bounding_boxes": tf.ones((2, 1, 4))},
                "needs a bounding_box_format",
            ),
        ):
            with self.assertRaisesRegex(BAD_ARGUMENT, cause):
                RandomWarp()(inputs)
