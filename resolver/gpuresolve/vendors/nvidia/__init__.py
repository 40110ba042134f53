"""NVIDIA's GPUs, drivers, CUDA and cuDNN."""
