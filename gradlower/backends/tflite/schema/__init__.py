"""LiteRT's flatbuffer schema: the `tfl` dialect, and how its ops and types are stored in a file."""
