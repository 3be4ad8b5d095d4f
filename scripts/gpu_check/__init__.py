"""What scripts/gpu-check runs. It needs the standard library alone; PyTorch runs in processes of its own."""
