"""Reading and writing files: MLIR text, .tflite and arrays."""
