"""Export to ONNX. Only `register_onnx_ops` imports tf2onnx, which is optional."""


def register_onnx_ops() -> None:
    """Lets tf2onnx, and so Keras's `model.export(format="onnx")`, convert this package's ops.

    The ops become standard ONNX nodes, from opset 15 on. If standard nodes cannot express a call,
    the export raises a `ValueError` that names the cause.

    Raises:
        ImportError: If tf2onnx is missing. The package's extra `onnx` installs it.
    """
    from tf_resampler._onnx import handlers

    handlers.register()
