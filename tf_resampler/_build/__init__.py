"""Builds the native libraries.

`recipe` says how each file is compiled, `targets` what the files make and what identifies it, and
`store` where that is kept.

Nothing here imports the rest of the package, and only the bindings need TensorFlow. So `setup.py`,
`configure.py` and the tools load this folder as the top-level package `_build`.
"""
