"""A .tflite file as `tfl` ops, and its Flex ops as `tf` ops. The schema is the back end's."""
