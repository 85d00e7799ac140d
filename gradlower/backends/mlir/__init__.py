"""The back end for a folder that lists ops of any dialect. It writes MLIR text, and has no named target."""
