"""Asks the NVIDIA driver about its GPUs, through NVML."""
