"""Joins the kernels to Python, and sends each launch to a GPU or to the simulator."""
