"""The public functions: each checks its arguments and calls `_dispatch`."""
