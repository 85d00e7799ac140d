"""The built-in rule files and target descriptions."""
