import gc
import os

# Tests start other processes, which share the GPU; JAX is only a reference.
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
# NumPy's matrices are small here, and the idle threads of its BLAS spin on the other tests' cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Imports and tracing make millions of objects, and the default collects garbage after every few.
gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    # tf.test.TestCase.test_session is a helper with a test's name.
    items[:] = [item for item in items if item.name != "test_session"]


def pytest_collection_finish():
    # The garbage collector need not walk through all of TensorFlow's modules again and again.
    gc.freeze()
