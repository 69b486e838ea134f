"""The sums of samples in float64, one point at a time, from the reference's plain samples."""

import itertools
import math

import numpy as np

from tests.helpers import reference


def _samples(data, warp, fill_value=0.0, **options):
    """[B, ..., G, K, C / G]: every channel at every point, of which each group keeps its own."""
    every = reference.sample(data, np.float64(warp), fill_value, **options)
    groups = warp.shape[-3]
    every = every.reshape(*every.shape[:-1], groups, data.shape[-1] // groups)
    return np.einsum("...gkgc->...gkc", every)


def weighted_sum(data, warp, weights, **options):
    sums = np.einsum("...kc,...k->...c", _samples(data, warp, **options), weights)
    return sums.reshape(*warp.shape[:-3], data.shape[-1])


def correlate(data, warp, queries, **options):
    queries = queries.reshape(*warp.shape[:-2], -1)
    return np.einsum("...kc,...c->...k", _samples(data, warp, **options), queries)


def correlation_lookup(data, warp, queries, radius, **options):
    steps = itertools.product(range(-radius, radius + 1), repeat=warp.shape[-1])
    moved = [reference.sample(data, np.float64(warp) + step[::-1], **options) for step in steps]
    return np.stack([(samples * queries).sum(-1) for samples in moved], -1)


def deformable_attention(levels, points, weights, **options):
    total = 0
    for n, data in enumerate(levels):
        pixels = np.float64(points[:, :, :, n]) * data.shape[1:-1][::-1] - 0.5
        total = total + weighted_sum(data, pixels, weights[:, :, :, n], **options)
    return total


def roi_align(data, boxes, box_indices, size, scale=1.0, sampling_ratio=0, aligned=True):
    rank, last = len(size), np.array(data.shape[1:-1]) - 1
    result = np.zeros((len(boxes), *size, data.shape[-1]))
    for n, cell in itertools.product(range(len(boxes)), np.ndindex(*size)):
        low, high = np.float64(boxes[n]).reshape(2, rank) * scale
        side = (high - low if aligned else np.maximum(high - low, 1)) / size
        counts = [sampling_ratio or max(math.ceil(x - 1e-6), 0) for x in side]
        if not all(counts):
            continue
        shares = (np.array(list(np.ndindex(*counts))) + 0.5) / counts
        points = low - aligned / 2 + (cell + shares) * side
        kept = points[((points >= -1) & (points <= last + 1)).all(1)]
        image = data[box_indices[n]][None]
        if len(kept):
            samples = reference.sample(image, kept[None, :, ::-1], fill_mode="nearest")
            result[(n, *cell)] = samples[0].sum(0) / len(points)
    return result


def deformable_conv(data, offsets, filters, mask=None, strides=1, padding=0, dilations=1):
    """`padding` is the pixels before each axis."""
    *window, inputs, outputs = filters.shape
    rank, places = len(window), offsets.shape[:-1]
    moves = np.float64(offsets).reshape(*places, -1, *window, rank)
    factors = np.ones(moves.shape[:-1]) if mask is None else mask.reshape(moves.shape[:-1])
    corners = np.moveaxis(np.indices(places[1:]), 0, -1) * strides - np.asarray(padding)
    result, parts = 0, data.shape[-1] // inputs
    for tap in np.ndindex(*window):
        points = (
            corners[..., None, :] + np.multiply(tap, dilations) + moves[(..., *tap, slice(None))]
        )
        column = weighted_sum(data, points[..., None, ::-1], factors[(..., *tap, None)])
        matrices = filters[tap].reshape(inputs, parts, -1)
        products = np.einsum("...pc,cpf->...pf", column.reshape(*places, parts, inputs), matrices)
        result = result + products.reshape(*places, outputs)
    return result
