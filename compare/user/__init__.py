"""The files that users bring: their kernels, their operations and their scripts."""
