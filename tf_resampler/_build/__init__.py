"""Builds the native libraries: the kernels, and the binding that makes TensorFlow ops of them.

`recipe` says how each file is compiled, `targets` defines and names the two builds, and `store`
says where finished builds are kept.

Nothing here imports the rest of the package, and only the bindings need TensorFlow. So `setup.py`,
`configure.py` and the tools load this folder as the top-level package `_build`.
"""
