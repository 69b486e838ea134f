"""Builds the native libraries: the kernels, and their binding to TensorFlow.

`recipe` says how each file is compiled, `targets` which libraries the files make and how each build
is named, and `store` where builds are kept.

Nothing here imports the rest of the package, and only the bindings need TensorFlow. So `setup.py`,
`configure.py` and the tools load this folder as the top-level package `_build`.
"""
