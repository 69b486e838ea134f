"""`Transform`: the rule for each kind of entry, and the way back."""

import numpy as np
import tensorflow as tf

import tf_resampler as tfr
from tests.helpers import reference
from tests.helpers.support import BAD_ARGUMENT, Case, gradients
from tf_resampler import Transform
from tf_resampler.layers import RandomWarp

XYXY = {"bounding_box_format": "xyxy"}
HOMOGRAPHY = np.array([[0.9, 0.2, -3], [-0.1, 1.1, 2], [0.004, -0.003, 1]])


def shift(x, y, size):
    """Moves the picture right and down."""
    return Transform([[1, 0, -x], [0, 1, -y]], size)


def turn(degrees, n, zoom=1.0):
    c, s = zoom * np.cos(np.radians(degrees)), zoom * np.sin(np.radians(degrees))
    linear, centre = np.array([[c, -s], [s, c]]), np.full(2, (n - 1) / 2)
    return Transform(np.c_[linear, centre - linear @ centre], (n, n))


def moved_box(transform, box, label=7):
    boxes = {"boxes": np.float32([box]), "labels": np.int32([label])}
    found = transform.apply({"bounding_boxes": boxes}, **XYXY)["bounding_boxes"]
    return found["boxes"][0].numpy(), int(found["labels"][0])


class TransformTest(Case):
    def test_images_follow_affine_transform_and_keep_their_dtype(self):
        image = self.random.integers(0, 255, (2, 20, 24, 3), np.uint8)
        for matrix, indexing in ((HOMOGRAPHY, "xy"), (-HOMOGRAPHY, "ij"), (HOMOGRAPHY[:2], "ij")):
            transform = Transform(matrix, (20, 24), (9, 30), indexing=indexing)
            options = {"fill_mode": "mirror", "interpolation": "cubic"}
            expected = tfr.affine_transform(image, matrix, (9, 30), indexing=indexing, **options)
            found = transform.apply(image, **options)
            self.assertEqual(found.dtype, tf.uint8)
            self.assertAllClose(np.int32(found), expected, 0, 1)
            self.assertAllEqual(transform.apply(image[1], **options), found[1])
            first = transform.apply(
                np.moveaxis(image, 3, 1), data_format="channels_first", **options
            )
            self.assertAllClose(np.int32(np.moveaxis(first, 1, 3)), found, 0, 1)

    def test_the_fits(self):
        image = np.arange(1, 9, dtype=np.float32).reshape(2, 4, 1)

        def fitted(size, fit):
            found = Transform.resizing((2, 4), size, fit).apply(image, interpolation="nearest_away")
            return found.numpy()[..., 0].tolist()

        self.assertEqual(fitted((4, 4), "pad"), [[0] * 4, [1, 2, 3, 4], [5, 6, 7, 8], [0] * 4])
        self.assertEqual(fitted((4, 4), "crop"), [[2, 2, 3, 3]] * 2 + [[6, 6, 7, 7]] * 2)
        self.assertEqual(fitted((4, 4), "stretch"), [[1, 2, 3, 4]] * 2 + [[5, 6, 7, 8]] * 2)
        for size in ((5, 1), (1, 7), (3, 3)):
            patch = Transform.resizing((2, 4), size, "patch").apply(image)
            self.assertAllEqual(patch, tf.image.resize_with_crop_or_pad(image, *size))

    def test_no_fill_reaches_a_pixel_that_lies_inside(self):
        for fill_mode in ("constant", ["constant", "wrap"]):
            options = {"fill_mode": fill_mode, "fill_value": -5, "interpolation": "cubic"}
            found = Transform.resizing((8, 16), (64, 64), "pad").apply(
                tf.ones((8, 16, 1)), **options
            )
            expected = np.full((64, 64, 1), -5)
            expected[16:48] = 1
            self.close(found, expected, 1e-6)

    def test_masks_get_their_own_fill(self):
        record = {"segmentation_masks": np.uint8([[3, 3, 3, 3]])}
        found = shift(2, 0, (1, 4)).apply(record, mask_fill_value=255)
        self.assertAllEqual(found["segmentation_masks"], [[255, 255, 3, 3]])
        with self.assertRaisesRegex(ValueError, "uint8 cannot hold the mask_fill_value -1"):
            shift(2, 0, (1, 4)).apply(record, mask_fill_value=-1)

    def test_several_pictures_and_other_keys(self):
        a, b = self.noise(2, 1, 5, 6, 2)
        record = {
            "images": {"rgb": a, "depth": b[..., :1]},
            "segmentation_masks": [a > 0, b[..., 0] > 0],
        }
        found = shift(1, 0, (5, 6)).apply(record | {"file": "a.png"})
        for moved, given in zip(
            *map(tf.nest.flatten, ({k: found[k] for k in record}, record)), strict=True
        ):
            self.assertAllEqual(moved[:, :, 1:], given[:, :, :-1])
        self.assertEqual(found["file"], "a.png")

    def test_keypoints_keep_their_padding_and_lose_their_visibility_outside(self):
        points = [[-1, -1, -1], [np.nan, 2, 1], [3, 3, 0], [3, 3, 2], [16, 3, 2], [-1, 3, 1]]
        expected = [*points[:3], [8, 8, 2], [21, 8, 0], [4, 8, 1]]
        persons = np.float32([points] * 2)
        for given in (persons, persons[..., :2]):
            found = shift(5, 5, (20, 20)).apply(
                {"images": tf.ones((20, 20, 1)), "keypoints": given}
            )
            wanted = np.float32([expected] * 2)
            wanted[:, 2, :2] += 5 * (given.shape[-1] == 2)
            self.close(found["keypoints"], wanted[..., : given.shape[-1]], 1e-6)

    def test_a_mirror_swaps_the_pairs(self):
        matrices = np.float32([[[-1, 0, 9], [0, 1, 0]], [[-1, 0, 9], [0, -1, 9]]])
        points = np.float32([[[5, 5], [2, 1], [7, 1], [0, 0]]] * 2)
        found = Transform(matrices, (10, 10)).apply({"keypoints": points}, flip_pairs=[(1, 2)])
        mirrored, turned = [[4, 5], [2, 1], [7, 1], [9, 0]], 9 - points[1]
        self.close(found["keypoints"], [mirrored, turned], 1e-6)
        with self.assertRaisesRegex(BAD_ARGUMENT, "flip_pairs names keypoint 4"):
            Transform(matrices, (10, 10)).apply({"keypoints": points}, flip_pairs=[(1, 4)])

    def test_a_box_is_the_one_about_its_visible_part(self):
        box, label = moved_box(turn(45, 100), [0, 0, 100, 5])
        side = 50 - (45 * np.sqrt(2) - 50)
        self.close([box[2:] - box[:2]], [[side, side]], 1e-4)
        self.assertEqual(label, 7)
        # No edge of this box is in the picture, which it covers.
        self.close(moved_box(turn(30, 20, 0.3), [0, 0, 20, 20])[0], [0, 0, 20, 20], 1e-6)
        self.close(moved_box(turn(360, 777), [0, 0, 777, 777])[0], [0, 0, 777, 777], 1e-6)
        for gone in (
            moved_box(turn(45, 20, 0.6), [0, 0, 20, 1]),
            moved_box(shift(4, 0, (9, 9)), [5, 1, 8, 3]),
        ):
            self.assertEqual((gone[0].tolist(), gone[1]), ([0] * 4, -1))

    def test_boxes_under_a_homography_and_in_a_volume_hold_their_pixels(self):
        tilted = [[0.8, 0.3, 0.1, -9], [-0.3, 0.8, 0.2, 14], [0.1, -0.2, 0.9, 12]]
        for matrix, size, box in (
            (HOMOGRAPHY, (60, 80), [30, 0, 80, 31]),
            (-HOMOGRAPHY, (60, 80), [0, 20, 50, 60]),
            (tilted, (40, 44, 48), [20, 0, 10, 48, 20, 40]),
        ):
            rank, mask = len(size), np.zeros(size, np.uint8)
            mask[tuple(map(slice, box[:rank], box[rank:]))[::-1]] = 1
            record = {"segmentation_masks": mask, "bounding_boxes": np.float32([box])}
            found = Transform(matrix, size).apply(record, **XYXY)
            pixels = np.argwhere(found["segmentation_masks"])[:, ::-1]
            self.assertAllClose(
                found["bounding_boxes"][0], [*pixels.min(0), *pixels.max(0) + 1], 0, 1.6
            )

    def test_labels_get_the_mark_or_are_refused(self):
        def moved(**labels):
            boxes = {"boxes": np.float32([[1, 1, 2, 2], [7, 1, 9, 3]]), **labels}
            return shift(4, 0, (9, 9)).apply({"bounding_boxes": boxes}, **XYXY)["bounding_boxes"]

        found = moved(classes=np.float32([[1], [2]]), labels=[3, 4], area=np.int32([5, 6]))
        self.assertAllEqual(found["classes"], [[1], [-1]])
        self.assertAllEqual([found["labels"], found["area"]], [[3, -1], [5, 6]])
        with self.assertRaisesRegex(TypeError, r"tf.cast\(labels, tf.int32\)"):
            moved(labels=np.uint8([1, 2]))
        with self.assertRaisesRegex(ValueError, r"tf.argmax\(labels, -1\)"):
            moved(labels=np.eye(2))

    def test_ragged_and_empty_annotations(self):
        record = {
            "images": tf.ones((2, 9, 9, 1)),
            "keypoints": tf.ragged.constant([[], [[1.0, 2], [3, 4]]]),
            "bounding_boxes": {
                "boxes": tf.ragged.constant([[[1.0, 1, 4, 4], [8, 1, 9, 2]], []]),
                "labels": tf.ragged.constant([[5, 6], []]),
                "is_crowd": tf.ragged.constant([[True, False], []]),
            },
        }

        def move(record):
            return shift(1, 0, (9, 9)).apply(record, **XYXY)

        examples = tf.data.Dataset.from_tensor_slices(record)
        batches = examples.map(move).ragged_batch(2), examples.ragged_batch(2).map(move)
        for found in (move(record), *(next(iter(dataset)) for dataset in batches)):
            boxes = found["bounding_boxes"]
            self.assertEqual(found["keypoints"].to_list(), [[], [[2, 2], [4, 4]]])
            self.assertEqual(boxes["boxes"].to_list(), [[[2, 1, 5, 4], [0] * 4], []])
            self.assertEqual(boxes["labels"].to_list(), [[5, -1], []])
            self.assertEqual(boxes["is_crowd"].to_list(), [[True, False], []])
        nothing = {
            "keypoints": np.array([]),
            "bounding_boxes": {"boxes": [], "labels": np.array([])},
        }
        for batch in ((), (2,)):
            found = move({"images": tf.ones((*batch, 9, 9, 1)), **nothing})
            shapes = [x.shape for x in tf.nest.flatten([found[key] for key in nothing])]
            self.assertEqual(shapes, [(*batch, 0, 2), (*batch, 0, 4), (*batch, 0)])

    def test_a_ragged_batch_is_letterboxed_and_comes_back(self):
        images = [self.noise(4, 8, 3), self.noise(8, 6, 3)]
        transform = Transform.resizing([[4, 8], [8, 6]], (8, 8), "pad")
        boxed = transform.apply(tf.ragged.stack(images))
        self.assertAllEqual(boxed[0, 2:6], images[0])
        self.assertAllEqual(boxed[1, :, 1:7], images[1])
        back = transform.inverse().apply(boxed)
        self.assertEqual(back.to_list(), [image.tolist() for image in images])

    def test_it_passes_through_functions_and_batches_of_a_dataset(self):
        def letterbox(width):
            transform = Transform.resizing((10, width), (20, 20), "pad")
            return transform.apply(tf.ones((10, width, 1))), transform

        dataset = tf.data.Dataset.from_tensor_slices([5, 40]).map(letterbox).batch(2)
        images, transforms = next(iter(dataset))
        self.assertAllEqual(np.sum(images, (1, 2, 3)), [200, 120])

        @tf.function
        def boxes_in_the_originals(transforms):
            whole = {"bounding_boxes": tf.constant([[[0.0, 0, 20, 20]]] * 2)}
            return transforms.inverse().apply(whole, **XYXY)["bounding_boxes"]

        self.close(boxes_in_the_originals(transforms), [[[0, 0, 5, 10]], [[0, 0, 40, 10]]], 1e-6)

    def test_the_inverse_undoes_an_elastic_map(self):
        for shape in ((40, 48), (14, 16, 18)):
            rank, ramp = len(shape), np.repeat(reference.pixel_grid(*shape), 2, 0)
            layer = RandomWarp(
                0.02, 0.1, elastic=1.5, spacing=12, rank=rank, size=[n + 9 for n in shape]
            )
            transform, points = (
                layer.draw(ramp, (1, 2)),
                np.float32(5 + self.random.random((2, 4, rank))),
            )
            there = transform.apply({"images": ramp, "keypoints": points})
            back = transform.inverse().apply(there, fill_value=np.nan, interpolation="cubic")
            self.assertAllClose(back["keypoints"], points, 0, 5e-3)
            inner = (slice(None), *[slice(5, -5)] * rank)
            self.assertAllClose(back["images"][inner], ramp[inner], 0, 0.02)
            self.assertAllClose(transform.inverse().inverse().apply(ramp), there["images"], 0, 1e-3)

    def test_points_and_boxes_are_differentiable(self):
        weights = self.noise(12, dtype=float)

        def loss(x):
            record = {
                "keypoints": tf.reshape(x[9:13], [2, 2]),
                "bounding_boxes": tf.reshape(x[13:], [2, 4]),
            }
            found = Transform(tf.reshape(x[:9], [3, 3]), (40, 50)).apply(record, **XYXY)
            return tf.reduce_sum(
                tf.concat([tf.reshape(v, [-1]) for v in found.values()], 0) * weights
            )

        x = np.array([*HOMOGRAPHY.ravel(), 3, 4, 20, 9, 10, 12, 20, 25, 30.5, -4, 60, 13])
        self.close(gradients(loss, x)[1], self.differences(loss, x, 1e-7), 1e-6)

    def test_bad_input(self):
        image, transform = tf.ones((2, 4, 5, 1)), shift(1, 0, (4, 5))
        for inputs, cause in (
            ((image, image), "give a dict"),
            ({"images": image, "mask": image}, "name it 'segmentation_masks'"),
            ({"images": image, "bboxes": image}, "name it 'bounding_boxes'"),
            ({"bounding_boxes": {"boxes": [[0, 0, 1, 1]], "label": [1]}}, "name it 'labels'"),
            ({"picture": image}, "nothing has one of the keys"),
            (image[:, 1:], "the size that the transform starts from"),
            ({"keypoints": tf.ragged.constant([[[1.0, 2, 3, 4]]])}, "must have 2 or 3 numbers"),
        ):
            with self.assertRaisesRegex((*BAD_ARGUMENT, TypeError), cause):
                transform.apply(inputs, **XYXY)
        for arguments, cause in (
            ((np.eye(2), (4, 5)), "matrix must be"),
            ((np.zeros((2, 3)), (4, 5)), "have an inverse"),
            ((np.eye(3), (4, 5, 6)), "size must list 2 sizes"),
        ):
            with self.assertRaisesRegex(ValueError, cause):
                Transform(*arguments)
        with self.assertRaisesRegex(ValueError, "one map, or one per example"):
            Transform([np.eye(3)] * 3, (4, 5)).apply(image)


class PortableTransformTest(TransformTest):
    backend = "portable"
