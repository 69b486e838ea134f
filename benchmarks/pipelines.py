"""A whole input pipeline of uint8 photographs with masks and boxes, on all cores.

Each contender turns, zooms, moves and flips at random, and makes batches. The draws differ, so
values are not compared. The peers run in a pool of threads and in PyTorch's worker processes, and
the faster way counts. This needs albumentations and torchvision.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import tensorflow as tf
import torch

from benchmarks.jobs import photograph
from benchmarks.timing import Call, Table, race, ratio
from tf_resampler.layers import RandomWarp

_EXAMPLES, _BATCH, _BOXES = 256, 16, 8
_CORES = len(os.sched_getaffinity(0))
_Example = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
_Augment = Callable[[], tuple[np.ndarray, np.ndarray]]


def _example(height: int, width: int) -> _Example:
    random, image = np.random.default_rng(0), photograph(height, width)
    corners = np.sort(random.uniform(0, (width, height), (_BOXES, 2, 2)), 1)
    return image, image[..., 0] // 32, np.float32(corners.reshape(-1, 4)), np.arange(_BOXES)


def _ours(image: np.ndarray, mask: np.ndarray, boxes: np.ndarray, labels: np.ndarray) -> Call:
    layer = RandomWarp(
        1 / 12, 0.2, translation=0.1, flip="horizontal", bounding_box_format="xyxy", dtype="uint8"
    )
    annotations = {"boxes": boxes, "labels": labels}
    record = {"images": image, "segmentation_masks": mask, "bounding_boxes": annotations}
    examples = tf.data.Dataset.from_tensors(record).repeat()
    batches = iter(examples.map(layer, _CORES).batch(_BATCH))
    return lambda: [next(batches) and None for _ in range(_EXAMPLES // _BATCH)]


def _albumentations(
    image: np.ndarray, mask: np.ndarray, boxes: np.ndarray, labels: np.ndarray
) -> _Augment:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Its import would ask a server for news.
    import albumentations

    steps = [
        albumentations.Affine((0.8, 1.2), (-0.1, 0.1), rotate=(-30, 30), keep_ratio=True, p=1),
        albumentations.HorizontalFlip(),
    ]
    compose = albumentations.Compose(steps, albumentations.BboxParams("pascal_voc", ["labels"]))

    def augment() -> tuple[np.ndarray, np.ndarray]:
        result = compose(image=image, mask=mask, bboxes=boxes, labels=labels)
        return result["image"], result["mask"]

    return augment


def _torchvision(
    image: np.ndarray, mask: np.ndarray, boxes: np.ndarray, labels: np.ndarray
) -> _Augment:
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    affine = v2.RandomAffine(30, (0.1, 0.1), (0.8, 1.2), None, v2.InterpolationMode.BILINEAR)
    compose = v2.Compose([affine, v2.RandomHorizontalFlip()])
    inputs = (
        tv_tensors.Image(torch.from_numpy(image).movedim(-1, 0)),
        tv_tensors.Mask(mask),
        tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=mask.shape),
    )
    return lambda: tuple(part.numpy() for part in compose(*inputs)[:2])


class _Examples(torch.utils.data.Dataset):
    def __init__(self, augment: _Augment) -> None:
        self.augment = augment

    def __len__(self) -> int:
        return _EXAMPLES

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        return self.augment()


def _in_parallel(name: str, augment: _Augment) -> dict[str, Call]:
    def batch(_: int) -> None:
        for parts in zip(*[augment() for _ in range(_BATCH)], strict=True):
            np.stack(parts)

    pool = ThreadPoolExecutor(_CORES)
    loader = torch.utils.data.DataLoader(
        _Examples(augment), _BATCH, num_workers=_CORES, persistent_workers=True
    )
    return {
        f"{name}/threads": lambda: list(pool.map(batch, range(_EXAMPLES // _BATCH))),
        f"{name}/processes": lambda: [None for _ in loader],
    }


def pipelines() -> None:
    peers = {"albumentations": _albumentations, "torchvision": _torchvision}
    table = Table("Input pipelines: examples a second", ["picture", "ours", *peers, "speed-up"])
    # Each example has a core to itself, so the peers' own threads would only get in the way.
    threads = cv2.getNumThreads(), torch.get_num_threads()
    cv2.setNumThreads(1), torch.set_num_threads(1)
    for size in ((240, 320), (480, 640), (750, 1333)):
        example = _example(*size)
        calls = {"ours": _ours(*example)}
        for name, make in peers.items():
            calls |= _in_parallel(name, make(*example))
        times = race(calls, rounds=3)
        rates = [
            _EXAMPLES / min(time for key, time in times.items() if key.startswith(name))
            for name in ("ours", *peers)
        ]
        cells = (f"{rate:.0f}" for rate in rates)
        table.add(f"{size[0]} × {size[1]}", *cells, ratio(rates[0] / max(rates[1:])))
    cv2.setNumThreads(threads[0]), torch.set_num_threads(threads[1])
