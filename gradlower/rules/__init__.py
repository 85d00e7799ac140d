"""The rule language: its grammar, its model, and the driver that applies rules to IR."""
