"""The CPU engine: serial Numba kernels on fixed blocks, spread over a thread pool."""
