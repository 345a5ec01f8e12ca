"""Model folders, the back ends that run them, and the sampler that both families share."""
