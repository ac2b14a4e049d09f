"""A CUDA emulator and a stand-in for CuPy, which together run the GPU path without a GPU."""
