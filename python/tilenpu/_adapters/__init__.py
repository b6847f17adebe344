"""Makes tilenpu a backend of Triton and of `torch.compile`."""
