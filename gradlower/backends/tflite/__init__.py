"""The back end for .tflite files: the targets `litert` and `micro`, and the `tfl` dialect of their builtins.

Its rules are in patterns/tfl/ and in patterns/targets/{tflite,litert,micro}/.
"""

DIALECTS = {"tfl": "schema.dialect"}
TARGETS = {"litert": "litert", "micro": "micro"}
LOADERS = {".tflite": "loader"}
