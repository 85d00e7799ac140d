"""Readers: each turns one kind of source into a verified module. `loading.py` picks the one that fits."""
