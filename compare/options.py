"""The options that several commands share, and the request that they make."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from . import completion

if TYPE_CHECKING:
    from .output import Output
    from .request import Request

Command = TypeVar("Command", bound=Callable[..., object])


class Number(click.FloatRange):
    """Click's own range lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        return self.fail("nan is not a number.", param, ctx) if math.isnan(number) else number


def _options(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


# `main` looks for it in the arguments, since an error may come before they are parsed.
verbose_option = click.option(
    "--verbose", is_flag=True, expose_value=False, help="Show a traceback with an error."
)

output_options = _options(
    click.option(
        "--format",
        "format_name",
        type=click.Choice(["table", "json", "csv", "markdown"], case_sensitive=False),
        help="Default: table, or what the name of the -o file implies.",
    ),
    click.option(
        "-o",
        "--output",
        type=click.Path(dir_okay=False, writable=True, readable=False, path_type=Path),
        help="Write to this file instead of stdout.",
    ),
    verbose_option,
)

_where_options = _options(
    click.option(
        "--seed",
        type=click.IntRange(0, 2**63 - 1),
        default=0,
        metavar="N",
        help="For the random inputs.",
    ),
    click.option(
        "--device",
        default="auto",
        metavar="auto|cuda[:N]|sim",
        shell_complete=completion.devices,
        help="Default: a GPU if there is one, else the simulator.",
    ),
    click.option("--arch", metavar="sm_NN", help="Default: the GPU's, or sm_90 in the simulator."),
    click.option(
        "--timeout",
        type=Number(0, 86400, min_open=True),
        default=60,
        metavar="SECONDS",
        help="For one case of your own file, compilation included. Default: 60.",
    ),
)

choosing_options = _options(
    click.option(
        "-i",
        "--impl",
        "impls",
        multiple=True,
        metavar="IMPL",
        shell_complete=completion.implementations,
        help="Your own FILE[:function], or a name from `abreast list` with optional launch "
        "parameters, as in triton:plain@block=1024,warps=8. "
        "Repeatable. Default: triton and cuda.",
    ),
    click.option("--plain", is_flag=True, help="Take the textbook Triton and CUDA kernels."),
    click.option(
        "--shape", "shapes", multiple=True, metavar="SHAPE", help="As in 257 or 4x33. Repeatable."
    ),
    click.option(
        "--dtype",
        "dtypes",
        multiple=True,
        metavar="DTYPE",
        shell_complete=completion.dtypes,
        help="float32, float16 or bfloat16. Repeatable.",
    ),
    click.option(
        "--row-stride",
        type=click.IntRange(0),
        metavar="N",
        help="Elements from one row's start to the next's.",
    ),
    click.option(
        "--offset",
        type=click.IntRange(0),
        default=0,
        metavar="N",
        help="Start each input N elements into its memory.",
    ),
    click.option(
        "--with",
        "optional",
        multiple=True,
        metavar="INPUT",
        help="Pass this optional input too, as in --with residual.",
    ),
    _where_options,
)

running_options = _options(_where_options, output_options)
request_options = _options(choosing_options, output_options)


def prepare(
    ops: Sequence[str],
    device: str,
    arch: str | None,
    format_name: str | None,
    output: Path | None,
    timeout: float,
    impls: Sequence[str] = (),
    plain: bool = False,
    shapes: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    takes_scripts: bool = False,
    **layout: Any,
) -> tuple["Request", "Output"]:
    from .errors import BadInput
    from .parsing import names_a_file, parse_dtype, parse_operation, parse_shape, split_settings

    names, settings = split_settings(ops)
    files = list(filter(names_a_file, names))
    chosen_ops = tuple(dict.fromkeys(parse_operation(n) for n in names if n not in files))
    chosen_shapes = tuple(dict.fromkeys(map(parse_shape, shapes)))
    chosen_dtypes = tuple(dict.fromkeys(map(parse_dtype, dtypes)))
    labels = (*impls, *(("triton:plain", "cuda:plain") if plain else ()))
    if files and len(names) > 1:
        raise BadInput(f"{files[0]} must be the only operation; an implementation needs -i")

    from .worker import Worker

    worker = Worker(timeout)
    if files or any(map(names_a_file, labels)):
        click.get_current_context().call_on_close(worker.__exit__)
        worker.warm_up()

    from . import lookup
    from .output import Output
    from .request import Request
    from .target import choose_target
    from .user.recognition import find_operation

    target = choose_target(device, arch)
    implementations = tuple(map(lookup.find_implementation, dict.fromkeys(labels)))
    if not files and implementations and (takes_scripts or not names):
        files = [*filter(None, [lookup.operation_file_of(implementations[0], names)])]
    if files:
        op = find_operation(files[0], settings, target, worker)
        if op.is_script and not takes_scripts:
            raise BadInput(op.without_reference)
        chosen_ops, implementations = (op,), implementations or (lookup.own_implementation(op),)
    elif settings:
        raise BadInput(f"{settings[0][0]}= is for a file that defines an operation or a `run`")
    implementations = implementations or tuple(map(lookup.find_implementation, ("triton", "cuda")))
    chosen_ops = chosen_ops or lookup.common_operations(implementations, chosen_shapes)
    request = Request(
        chosen_ops,
        implementations,
        target,
        chosen_shapes,
        chosen_dtypes,
        worker=worker,
        **layout,
    )
    return request, Output(format_name, output)
