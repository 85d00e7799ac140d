"""Transformations of a whole module, and the pipeline that strings them together."""
