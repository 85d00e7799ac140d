"""The public functions, and the steps that the commands share with them."""
