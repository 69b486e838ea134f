#!/bin/sh
# Usage: load_ops.sh PYTHON LIBRARY
# Checks that TensorFlow can load the op library, and that a sample and its gradient are right.
exec "$1" - "$2" <<'PROGRAM'
import sys
import tensorflow as tf

ops = tf.load_op_library("./" + sys.argv[1])
data, warp = tf.constant([[[0.0], [1], [4], [9]]]), tf.constant([[[2.0]]])
value = ops.resampler_v2(data, warp, [], [])
slope = ops.resampler_v2_grad(data, warp, tf.ones_like(value), [], []).grad_warp
assert (value.numpy().item(), slope.numpy().item()) == (4, 4), (value, slope)
PROGRAM
