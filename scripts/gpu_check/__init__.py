"""The code of scripts/gpu-check. It needs only the standard library; PyTorch runs in separate processes."""
