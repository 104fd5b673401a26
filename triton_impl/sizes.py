"""Arithmetic for launchers. Triton's own cdiv and next_power_of_2 cost microseconds a call."""


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def next_power_of_2(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def vector_size(itemsize: int) -> int:
    """Elements in 16 bytes, the most that one thread moves with one instruction."""
    return 16 // itemsize
