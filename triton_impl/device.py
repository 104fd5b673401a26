"""What launchers ask about the GPU."""

from functools import cache

from triton.runtime import driver


def multiprocessors() -> int:
    """Of the current device. Asked of Triton's driver, so that the simulator can answer too."""
    return _multiprocessors(driver.active.get_current_device())


@cache
def _multiprocessors(device: object) -> int:
    return int(driver.active.utils.get_device_properties(device)["multiprocessor_count"])
