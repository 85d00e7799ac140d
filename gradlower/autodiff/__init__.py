"""Reverse-mode differentiation, and the numerical derivatives that check it."""
