"""What works on this machine: `python -m tf_resampler info` and `check`."""
