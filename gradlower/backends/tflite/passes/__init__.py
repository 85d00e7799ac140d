"""The passes that LiteRT and TFLite Micro add to the pipeline. litert.py and micro.py list them."""
