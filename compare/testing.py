"""`abreast check` for your own test suite."""

from collections.abc import Callable, Iterable, Sequence


def assert_correct(
    op: str,
    fn: Callable[..., object],
    *,
    dtypes: Iterable[object] = (),
    shapes: Iterable[Sequence[int]] = (),
    device: str = "auto",
    arch: str | None = None,
) -> None:
    """Raise AssertionError, with the diagnosis, unless `fn` is a right implementation of `op`.

    `fn` gets the cases that `abreast check` gives a file, in this process. If it cannot be checked
    on this machine the error is a RuntimeError. What does not fail it comes as a warning.
    """
    __tracebackhide__ = True  # pytest then points at the caller
    import warnings

    from ..bindings.errors import Unavailable
    from .check import check
    from .parsing import parse_dtype, parse_operation
    from .printers.check import findings
    from .request import Request
    from .target import choose_target
    from .user.implementations import UserFunction

    implementation = UserFunction.of(fn)
    chosen = tuple(map(tuple, shapes)), tuple(parse_dtype(str(dtype)) for dtype in dtypes)
    request = Request(
        (parse_operation(op),), (implementation,), choose_target(device, arch), *chosen
    )
    (result,) = check(request).results
    if result.status == "unavailable":
        raise Unavailable(f"{op} cannot be checked here: {result.reason}")
    if result.status != "pass":
        heading = f"{op} passes {result.passed} of {result.cases} cases"
        raise AssertionError("\n".join([heading, *findings(result)]))
    for warning in result.warnings:
        warnings.warn(warning, stacklevel=2)
