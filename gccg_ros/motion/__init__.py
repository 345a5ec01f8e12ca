"""The first stage: how the vehicle moves."""
