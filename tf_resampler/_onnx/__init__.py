"""Export to ONNX. Only `register_onnx_ops` imports tf2onnx, which is optional."""


def register_onnx_ops() -> None:
    """Lets tf2onnx, and so Keras's `model.export(format="onnx")`, convert this package's ops.

    They become standard ONNX nodes, from opset 15 on. What those cannot express makes the export
    raise a `ValueError` that names it.

    Raises:
        ImportError: If tf2onnx is missing. The extra `tf_resampler[onnx]` installs it.
    """
    from tf_resampler._onnx import handlers

    handlers.register()
