"""`CudaTest`: running test programs on the GPUs, and reporting on them."""
