"""Tests rules numerically, on random instances of their patterns. docs/extending.md describes the method."""
