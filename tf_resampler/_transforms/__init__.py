"""`Transform`, and the rules by which pictures and their annotations follow one."""
