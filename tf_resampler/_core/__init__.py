"""Code that the front ends and both backends share. Nothing here knows which backend runs."""
