"""Code shared by the front ends and both backends. None of it depends on which backend runs."""
