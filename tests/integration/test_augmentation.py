"""`layers.RandomWarp` keeps its annotations true, can be repeated, and is inert in an export."""

import os
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.sampling import sampled
from tests.helpers.support import BEST_BACKEND, Case
from tf_resampler.layers import RandomWarp

keras = tf.keras
XYXY = {"bounding_box_format": "xyxy"}


def ball(shape, voxel_size, radius):
    places = (np.moveaxis(np.indices(shape), 0, -1) - (np.array(shape) - 1) / 2) * voxel_size
    return np.float32(np.linalg.norm(places, axis=-1, keepdims=True) <= radius)


def semi_axes(volume, voxel_size):
    """Those of the solid ellipsoid with the same second moments."""
    places = np.argwhere(np.asarray(volume)[..., 0] > 0.5) * voxel_size
    return np.sqrt(5 * np.linalg.eigvalsh(np.cov(places.T)))


class PaintedObjectsTest(Case):
    """Each object is a block with a channel of its own, and has a mask, a box and a point."""

    backend = BEST_BACKEND

    def painted(self, random, shape, count=3):
        rank, sizes = len(shape), np.array(shape[::-1])
        low = random.integers(0, sizes - 8, (2, count, rank))
        high = np.minimum(low + random.integers(8, sizes // [[1], [2], [2]], low.shape), sizes)
        pixels = reference.pixel_grid(*shape)[..., None, :]
        corners = [x.reshape(2, *[1] * rank, count, rank) for x in (low, high)]
        objects = ((pixels >= corners[0]) & (pixels < corners[1])).all(-1)
        points = np.float32(random.uniform(low + 2.5, high - 3.5))
        return {
            "images": np.concatenate([objects, np.repeat(pixels[..., 0, :], 2, 0)], -1, dtype="f"),
            "segmentation_masks": objects,
            "keypoints": np.concatenate([points, np.ones((2, count, 1), "f")], -1),
            "bounding_boxes": {
                "boxes": np.float32(np.concatenate([low, high], -1)),
                "labels": np.tile(np.arange(count), (2, 1)),
            },
        }

    def settings(self, random, rank):
        def maybe(value):
            return value * (random.random() < 0.6)

        size = tuple(random.integers(40, 70, rank) // (rank - 1))
        return {
            "rotation": maybe(0.5),
            "zoom": maybe(0.3),
            "shear": maybe(0.2),
            "translation": maybe(0.4),
            "flip": list(range(random.integers(rank + 1))),
            "elastic": maybe(maybe(1.5)),
            "spacing": 16,
            "size": size if random.random() < 0.7 else None,
            "fit": str(random.choice(["stretch", "pad", "crop", "patch"])),
            "probability": float(random.choice([1, 0.7])),
            "rank": rank,
        }

    @sampled
    def test_the_result_shows_what_the_annotations_say(self):
        seen = set()
        for seed in self.thinned(range(30), 7, 5):
            random, rank = np.random.default_rng(seed), 2 + (seed % 3 == 0)
            record = self.painted(random, tuple(random.integers(40, 70, rank) // (rank - 1)))
            settings = self.settings(random, rank)
            found = RandomWarp(**settings, **XYXY)(record, seed=(seed, 0))
            found = tf.nest.map_structure(np.asarray, found)
            for example, k in np.ndindex(2, 3):
                own = tf.nest.map_structure(lambda x, example=example: x[example], found)
                seen.add(self.check_box(own, k, (seed, settings)))
                self.check_point(own, k, record["keypoints"][example, k, :rank], (seed, settings))
        self.assertEqual(seen, {"kept", "gone"})

    def check_box(self, found, k, note):
        mask, shown = found["segmentation_masks"][..., k], found["images"][..., k]
        self.assertTrue(mask[shown > 0.99].all() and not mask[shown < 0.01].any(), note)
        box, label = (found["bounding_boxes"][key][k] for key in ("boxes", "labels"))
        centres, (low, high) = np.argwhere(mask)[:, ::-1] + 0.5, np.split(box, 2)
        if label == -1:
            self.assertEmpty(centres, note)
            return "gone"
        self.assertEqual(label, k, note)
        self.assertTrue(((centres >= low - 0.05) & (centres <= high + 0.05)).all(), note)
        if (high - low).min() > 12:  # Pixels may miss a sliver, and the tip of a sharp corner.
            self.assertAllClose([centres.min(0), centres.max(0)], [low, high], 0, 3.5, note)
        return "kept"

    def check_point(self, found, k, given, note):
        *point, visibility = found["keypoints"][k]
        edges = np.minimum(point, np.array(found["images"].shape[-2::-1]) - 1 - point)
        self.assertEqual(visibility, edges.min() >= -0.5, note)
        if edges.min() >= 0:
            shown = tfr.resampler(found["images"][None], np.float32([[point]]))[0, 0]
            self.assertAllClose(shown[3:], given, 0, 0.05, note)
            self.assertGreater(shown[k], 0.9, note)


class SettingsTest(Case):
    backend = BEST_BACKEND

    def test_an_annotated_object_is_not_reflected(self):
        image, moved = np.zeros((20, 20, 1), np.float32), [(0, 0), (0.4, 0.4)]
        image[:, 2:6] = 1

        def columns(layer, **annotations):
            found = layer({"images": image, **annotations})["images"]
            return np.flatnonzero(found[0] > 0.5).tolist()

        once, layer = [10, 11, 12, 13], RandomWarp(translation=moved, **XYXY)
        self.assertEqual(columns(layer), [2, 3, 4, 5, *once])
        self.assertEqual(columns(layer, bounding_boxes=[[2, 0, 6, 20]]), once)
        self.assertEqual(columns(layer, keypoints=[[3, 3]]), once)
        for lone in ({"fill_value": 0}, {"mask_fill_value": 255}, {"fit": "pad"}):
            self.assertEqual(columns(RandomWarp(translation=moved, **lone)), once)

    def test_voxels_need_not_be_cubes(self):
        voxel_size = (3, 0.8, 0.8)
        layer = RandomWarp((1 / 12, 1 / 12), rank=3, voxel_size=voxel_size, fill_value=0)
        found = layer(ball((20, 64, 64), voxel_size, 20))
        self.assertAllClose(semi_axes(found, voxel_size), [20] * 3, 0, 0.6)

    def test_patches_keep_their_scale_and_lie_anywhere(self):
        layer = RandomWarp(rank=3, size=(32, 32, 32), fit="patch")
        centred = layer(ball((60, 40, 40), 1, 10), training=False)
        self.assertAllClose(semi_axes(centred, 1), [10] * 3, 0, 0.1)
        ramps = np.repeat(reference.pixel_grid(6, 12), 200, 0)
        patches = RandomWarp(size=(4, 4), fit="patch", seed=0)(ramps).numpy()
        self.assertAllEqual(patches - patches[:, :1, :1], ramps[:, :4, :4])
        self.assertEqual([set(x) for x in patches[:, 0, 0].T], [set(range(9)), set(range(3))])
        starts = RandomWarp(size=(6, 6), fit="crop", seed=0)(ramps)[:, 0, 0]
        self.assertAllClose(np.quantile(starts, [0, 1], 0), [[0, 0], [6, 0]], 0, 0.2)

    def test_frames_of_a_video_share_a_field(self):
        frames = np.repeat(self.noise(1, 20, 24, 1), 5, 0)
        layer = RandomWarp(elastic=(0, 3, 3), spacing=(None, 8, 8), rank=3, seed=0)
        found = layer(frames).numpy()
        self.close(found, np.repeat(found[:1], 5, 0), 1e-4)
        self.assertGreater(abs(found - frames).mean(), 0.5)

    def test_probability(self):
        images = self.noise(400, 5, 5, 1)
        found = RandomWarp(0.2, translation=0.2, elastic=1, probability=0.25, seed=0)(images)
        self.assertNear(np.mean((found.numpy() == images).all((1, 2, 3))), 0.75, 0.06)

    def test_a_seed_alone_decides_the_map(self):
        ramps = np.repeat(reference.pixel_grid(9, 11), 2, 0)
        layer, other = (RandomWarp(0.1, 0.2, elastic=1, spacing=4, seed=seed) for seed in (1, 2))
        expected = layer(ramps, seed=(5, 6))
        self.assertAllEqual(other(ramps, seed=tf.constant([5, 6])), expected)
        self.close(layer.draw(ramps, (5, 6)).apply(ramps, fill_mode="reflect"), expected, 1e-5)
        self.close(self.compiled(lambda s: layer(ramps, seed=s))(np.int64([5, 6])), expected, 1e-5)
        self.assertAllEqual(layer(ramps, seed=(5, tf.constant(6, tf.int64))), expected)
        seeds = tf.data.Dataset.range(40).map(lambda k: tf.stack([k * 2**32, 6]))
        dataset = seeds.map(lambda seed: layer(ramps, seed=seed), num_parallel_calls=4)
        first, second = ([x.numpy().tobytes() for x in dataset] for _ in range(2))
        self.assertEqual(first, second)
        self.assertLen(set(first), 40)

    def test_autograph_leaves_the_layer_alone(self):
        layer, record = RandomWarp(0.1), {"images": tf.ones((4, 4, 1))}
        with mock.patch.dict(os.environ, AUTOGRAPH_STRICT_CONVERSION="1"):
            dataset = tf.data.Dataset.from_tensors(record).map(lambda item: layer(item))
        self.assertEqual(dataset.get_single_element()["images"].shape, (4, 4, 1))

    def test_different_seeds_give_unrelated_sequences(self):
        image, layers = tf.ones((2, 2, 1)), [RandomWarp(0.5, seed=seed) for seed in (1000, 2024)]
        maps = {layer.draw(image).matrix.numpy().tobytes() for layer in layers for _ in range(20)}
        self.assertLen(maps, 40)

    def test_ragged_images_each_get_their_own_map(self):
        ramps = [reference.pixel_grid(12, 20)[0], reference.pixel_grid(18, 9)[0]]
        points = np.float32([[[9, 6]], [[4, 9]]])
        record = {"images": tf.ragged.stack(ramps), "keypoints": points}
        for size, elastic in (((16, 16), 0), (None, 0.5)):
            found = RandomWarp(0.1, elastic=elastic, size=size, fit="pad", seed=0)(record)
            for k, ramp in enumerate(ramps):
                image = found["images"][k] if size else found["images"][k].to_tensor()
                self.assertEqual(image.shape, (*size, 2) if size else ramp.shape)
                shown = tfr.resampler(image[None], found["keypoints"][k][None])
                self.assertAllClose(shown[0], points[k], 0, 0.01)

    def test_uint8_can_stay_uint8(self):
        image = self.random.integers(0, 255, (9, 11, 3), np.uint8)
        wide, narrow = (RandomWarp(0.1, dtype=d)(image, seed=(1, 2)) for d in ("float32", "uint8"))
        self.assertEqual(narrow.dtype, tf.uint8)
        self.assertAllClose(np.float32(narrow), wide, 0, 0.501)

    def test_output_shapes(self):
        shapes = {"images": [(2, 10, 12, 3)], "segmentation_masks": (2, 10, 12), "id": (2,)}
        expected = {"images": [(2, 5, 6, 3)], "segmentation_masks": (2, 5, 6), "id": (2,)}
        self.assertEqual(RandomWarp(size=(5, 6)).compute_output_shape(shapes), expected)

    def test_a_pair_is_refused_and_other_entries_pass(self):
        image = tf.ones((4, 5, 1))
        with self.assertRaisesRegex(TypeError, "give a dict"):
            RandomWarp(0.1)((image, image))
        self.assertEqual(RandomWarp(0.1)({"images": image, "file": "a.png"})["file"], "a.png")

    def test_bad_settings(self):
        for settings, cause in (
            ({"fit": "fill"}, "fit must be one of"),
            ({"voxel_size": (1, 0)}, "voxel_size must be a positive length"),
            ({"probability": 2}, "probability must be"),
            ({"elastic": (1, 2, 3)}, "elastic must be"),
            ({"flip_pairs": [(1, 2), (2, 3)]}, "no index twice"),
        ):
            with self.assertRaisesRegex(ValueError, cause):
                RandomWarp(**settings)
        with self.assertRaisesRegex(ValueError, "two integers"):
            RandomWarp()(tf.ones((2, 2, 1)), seed=3)


class ExportTest(Case):
    backend = BEST_BACKEND

    def setUp(self):
        super().setUp()
        layer = RandomWarp(0.1, elastic=1, size=(8, 8), fit="pad", fill_value=2)
        self.model = keras.Sequential([keras.Input((6, 12, 3)), layer, keras.layers.Dense(2)])
        self.images = self.noise(2, 6, 12, 3)
        self.expected = self.model.predict(self.images, verbose=0)

    def test_a_dataset_augments_without_being_told_to(self):
        for augment in (self.model, keras.Sequential([RandomWarp(0.1)])):
            dataset = tf.data.Dataset.from_tensors(self.images).repeat(3).map(augment)
            self.assertLen({x.numpy().tobytes() for x in dataset}, 3)

    def test_a_saved_model_gives_the_values_of_predict(self):
        self.model.export(path := f"{self.get_temp_dir()}/served")
        loaded = tf.saved_model.load(path)
        self.close(loaded.serve(self.images), self.expected, 1e-5)

    def test_onnx_gives_them(self):
        tf2onnx, runtime = map(pytest.importorskip, ("tf2onnx", "onnxruntime"))
        tfr.register_onnx_ops()
        specs = [tf.TensorSpec((None, 6, 12, 3), name="x")]
        proto, _ = tf2onnx.convert.from_function(tf.function(lambda x: self.model(x)), specs)
        session = runtime.InferenceSession(proto.SerializeToString())
        self.close(session.run(None, {"x": self.images})[0], self.expected, 1e-4)

    @pytest.mark.exhaustive
    def test_litert_gives_them(self):
        litert = pytest.importorskip("ai_edge_litert.interpreter")
        with tfr.backend("portable"):
            converted = tf.lite.TFLiteConverter.from_keras_model(self.model).convert()
        interpreter = litert.Interpreter(model_content=converted)
        (given,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
        interpreter.allocate_tensors()
        interpreter.set_tensor(given["index"], self.images[:1])
        interpreter.invoke()
        self.close(interpreter.get_tensor(result["index"]), self.expected[:1], 1e-4)
