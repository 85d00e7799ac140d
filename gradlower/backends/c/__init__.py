"""The back end for plain C: the target `c`, and the `nest` dialect of the structured ops that it prints.

Its rules are in patterns/targets/c/. From `nest` ops, tracing.py builds a graph of loop nests over buffers,
in_place.py decides what overwrites what, fusion.py joins nests into kernels, scratch.py places the buffers,
and writer.py prints it all.
"""

DIALECTS = {"nest": "dialect"}
TARGETS = {"c": "target"}
LOADERS = {".c": "loader"}
