"""The command line. Anything slow to import is imported inside the command that needs it."""

import shlex
import sys
import traceback
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

from ..bindings.errors import LimitExceeded, Unavailable
from . import completion
from .errors import BadInput, ExitCode
from .listings import STAGES
from .options import (
    Number,
    choosing_options,
    output_options,
    prepare,
    request_options,
    running_options,
    verbose_option,
)

_INTERRUPTED = 130


def _only_one(context: click.Context, parameter: click.Parameter, words: Sequence[str]) -> object:
    from .parsing import split_settings

    if len(split_settings(words)[0]) != 1 and not context.resilient_parsing:
        raise click.UsageError(f"{context.info_name} takes one operation or file")
    return words


_one_operation = click.argument(
    "ops",
    nargs=-1,
    required=True,
    metavar="OP|FILE [NAME=VALUE]...",
    callback=_only_one,
    shell_complete=completion.operations,
)
_operations = click.argument(
    "ops", nargs=-1, metavar="[OP|FILE]... [NAME=VALUE]...", shell_complete=completion.operations
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="abreast", message="%(package)s %(version)s")
@verbose_option
def cli() -> None:
    """Triton, CUDA and NumPy side by side, on a GPU or without one.

    \b
    Example:
      abreast compare softmax --shape 4x33
    """


@cli.command()
@_operations
@request_options
def compare(**options: Any) -> ExitCode:
    """Check, map and time an operation; with none, summarise all.

    \b
    Example:
      abreast compare softmax --shape 4x33
    """
    request, output = prepare(**options)
    from .commands import run_compare

    return run_compare(request, output)


@cli.command()
@_operations
@click.option("--large", is_flag=True, help="Add a case of over 2^31 elements. Needs a GPU.")
@click.option("--sanitize", is_flag=True, help="Also run compute-sanitizer. Needs a GPU.")
@request_options
def check(large: bool, sanitize: bool, **options: Any) -> ExitCode:
    """Hold kernels against the reference and each other.

    With no --shape, runs the whole suite of edge cases. With no --dtype, runs all three.

    \b
    Example:
      abreast check softmax -i mine.py
    """
    request, output = prepare(**options)
    from .commands import run_check

    return run_check(request, output, large, sanitize)


@cli.command()
@click.argument("file", shell_complete=completion.scripts)
@click.argument("settings", nargs=-1, metavar="[NAME=VALUE]...")
@running_options
def run(file: str, settings: Sequence[str], **options: Any) -> ExitCode:
    """Call a file's `run`, and find the faults that it misses.

    The exit code is 0 only if it returns True, with no illegal access and no race.

    \b
    Example:
      abreast run examples/exercises/fma.py n=1500 a=2.0 b=-1.0
    """
    from .parsing import split_settings

    for word in split_settings(settings)[0]:
        raise BadInput(f"malformed argument {word!r}: write it as NAME=VALUE, as in n=1500")
    request, output = prepare([file, *settings], **options, takes_scripts=True)
    from .commands import run_exercise

    return run_exercise(request, output)


@cli.command("map")
@_one_operation
@click.option("--element", metavar="INDEX", help="Who loads and stores this one: 256, or 2,17.")
@click.option("--block", type=click.IntRange(0), metavar="B", help="All that this block touches.")
@click.option("--thread", type=click.IntRange(0), metavar="T", help="Only this thread of --block.")
@click.option("--reduction", is_flag=True, help="How a block turns a row's values into one.")
@click.option("--memory", is_flag=True, help="Sectors, re-reads and bank conflicts, by line.")
@click.option("--grid", is_flag=True, help="Draw every element's owner, for a small shape.")
@request_options
def map_command(
    element: str | None,
    block: int | None,
    thread: int | None,
    reduction: bool,
    memory: bool,
    grid: bool,
    **options: Any,
) -> ExitCode:
    """Show which thread touches which element.

    The map is read from a simulated run of the compiled kernel.

    \b
    Example:
      abreast map add --plain --shape 257
    """
    from .parsing import parse_element

    index = None if element is None else parse_element(element)
    request, output = prepare(**options, takes_scripts=True)
    from .commands import run_map
    from .mapping import Focus

    return run_map(request, output, Focus(index, block, thread, reduction), memory, grid)


@cli.command()
@_one_operation
@click.option("--stage", type=click.Choice(STAGES, case_sensitive=False), help="Print this one.")
@click.option("--raw", is_flag=True, help="Keep debug information and comments.")
@click.option("--line", metavar="[FILE:]N", help="The PTX and SASS of one source line.")
@click.option("--interleave", is_flag=True, help="Every source line with its PTX and SASS.")
@click.option("--diff", is_flag=True, help="Compare two of -i, of --shape or of --dtype.")
@click.option(
    "--dump",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write every stage into this folder.",
)
@request_options
def ir(**options: Any) -> ExitCode:
    """Show what the compilers made of a kernel.

    \b
    Example:
      abreast ir add -i triton:plain --shape 4096 --shape 4097 --diff
    """
    chosen = {
        name: options.pop(name) for name in ("stage", "raw", "line", "interleave", "diff", "dump")
    }
    request, output = prepare(**options, takes_scripts=True)
    from .ir_command import IrView, run_ir

    return run_ir(request, output, IrView(**chosen))


@cli.command()
@_operations
@click.option(
    "--suite",
    type=click.Choice(["standard"]),
    help="Run the standard shapes; with no -i, beside torch:compile too.",
)
@click.option(
    "--sweep",
    metavar="NAME=VALUES",
    help="Walk a size or a launch parameter, as in width=256..131072 or block=128,256,1024.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, writable=True, readable=False, path_type=Path),
    help="Also draw the results, as .png, .svg or .pdf.",
)
@click.option(
    "--budget",
    type=Number(0, 3600),
    default=2,
    metavar="SECONDS",
    help="For sampling one case, if its times are slow to settle. Default: 2.",
)
@click.option("--cupti", is_flag=True, help="Time by the profiler's kernel durations, not graphs.")
@request_options
def bench(
    suite: str | None,
    sweep: str | None,
    plot: Path | None,
    budget: float,
    cupti: bool,
    **options: Any,
) -> ExitCode:
    """Time kernels beside torch; with no GPU, count their cost.

    \b
    Example:
      abreast bench softmax --sweep width=256..131072 --plot softmax.png
    """
    if suite and not (options["impls"] or options["plain"]):
        options["impls"] = ("triton", "cuda", "torch", "torch:compile")
    options["timeout"] += budget  # the sampling of a user's file is one call of the worker
    request, output = prepare(**options)
    from .bench import BenchOptions
    from .commands import run_bench
    from .sweep import Sweep

    swept = None if sweep is None else Sweep.parse(sweep)
    return run_bench(request, output, BenchOptions(bool(suite), swept, budget, cupti), plot)


@cli.command()
@click.argument("old", type=click.Path(path_type=Path))
@click.argument("new", type=click.Path(path_type=Path))
@click.option(
    "--threshold",
    type=Number(0, 1000),
    default=5,
    metavar="PERCENT",
    help="A smaller change is `same`. Default: 5.",
)
@click.option(
    "--fail-on-regression", is_flag=True, help="Exit with 1 if any case is slower or has broken."
)
@output_options
def diff(
    old: Path,
    new: Path,
    threshold: float,
    fail_on_regression: bool,
    format_name: str | None,
    output: Path | None,
) -> ExitCode:
    """Say what changed between two saved results of bench.

    \b
    Example:
      abreast diff old.json new.json --fail-on-regression
    """
    from .commands import run_diff
    from .output import Output

    return run_diff(old, new, threshold / 100, fail_on_regression, Output(format_name, output))


@cli.command()
@click.argument(
    "ops",
    nargs=-1,
    metavar="[OP|FILE]... [NAME=VALUE]... | RESULT.json...",
    shell_complete=completion.operations_or_results,
)
@choosing_options
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, writable=True, readable=False, path_type=Path),
    default="report.html",
    help="Default: report.html. Name a .json file to make the page later, anywhere.",
)
@verbose_option
def report(ops: Sequence[str], output: Path, **options: Any) -> ExitCode:
    """Write one page with verdicts, maps, times and code.

    It comes from a fresh run, or from results that were saved as JSON.

    \b
    Example:
      abreast report softmax -o report.html
    """
    results = [Path(word) for word in ops if word.lower().endswith(".json")]
    if results:
        if len(results) < len(ops) or options["impls"] or options["shapes"] or options["dtypes"]:
            raise BadInput("saved results are shown whole: leave out operations and options")
        from .report.command import report_saved

        code = report_saved(results, output)
    else:
        format_name = "json" if output.suffix == ".json" else "html"
        request, destination = prepare(ops, format_name=format_name, output=output, **options)
        from .commands import run_report

        code = run_report(request, destination)
    if output != Path("-"):
        click.echo(f"Wrote {output}.", err=True)
    return code


@cli.command()
@click.argument("op", required=False, shell_complete=completion.built_in_operations)
@click.option("--op", "own", metavar="NAME", help="Declare an operation of your own instead.")
@click.option(
    "--backend", type=click.Choice(["triton", "cuda"]), default="triton", help="Default: triton."
)
@click.option("-o", "--output", type=click.Path(path_type=Path), help="Default: OP_BACKEND.py.")
@verbose_option
def new(op: str | None, own: str | None, backend: str, output: Path | None) -> ExitCode:
    """Write a starter for your own kernel. Overwrites nothing.

    \b
    Example:
      abreast new softmax --backend cuda
    """
    from .parsing import parse_operation
    from .starters import write_operation, write_starter

    if own is not None and op is None:
        path = write_operation(own, output)
        click.echo(f"Wrote {path}. Fill in its reference, write a function {own} in mine.py, then:")
        click.echo(f"  abreast compare {shlex.quote(str(path))} -i mine.py")
        return ExitCode.PASSED
    if op is None or own is not None:
        raise BadInput("name either a built-in operation, or with --op a new one")
    operation = parse_operation(op)
    written = write_starter(operation, backend, output)
    click.echo(f"Wrote {' and '.join(map(str, written))}. Fill in the kernel, then:")
    click.echo(f"  abreast check {operation.name} -i {shlex.quote(str(written[0]))}")
    return ExitCode.PASSED


@cli.command("list")
@output_options
def list_command(format_name: str | None, output: Path | None) -> ExitCode:
    """List the operations and implementations.

    \b
    Example:
      abreast list --format json
    """
    from .commands import run_list
    from .output import Output

    return run_list(Output(format_name, output))


@cli.command()
@output_options
def doctor(format_name: str | None, output: Path | None) -> ExitCode:
    """Say what works on this machine, and how to fix what does not.

    \b
    Example:
      abreast doctor
    """
    from .commands import run_doctor
    from .output import Output

    return run_doctor(Output(format_name, output))


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Ends every error with one line on stderr and its exit code."""
    arguments = sys.argv[1:] if arguments is None else arguments

    def fail(message: object, code: int) -> NoReturn:
        from .printers.layout import printable

        if "--verbose" in arguments:
            traceback.print_exc()
        click.echo(f"abreast: {' '.join(printable(str(message)).split())}", err=True)
        sys.exit(code)

    try:
        if sys.platform != "linux":
            raise Unavailable("only Linux is supported", "on Windows, run abreast under WSL")
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: click.echo(f"warning: {text}", err=True)
            code = cli.main(arguments or ["--help"], "abreast", standalone_mode=False)
    except click.ClickException as error:
        fail(error.format_message(), ExitCode.BAD_INPUT)
    except (BadInput, LimitExceeded) as error:
        fail(error, ExitCode.BAD_INPUT)
    except Unavailable as error:
        fail(error, ExitCode.UNAVAILABLE)
    except click.Abort:
        fail("interrupted", _INTERRUPTED)
    except Exception as error:
        fail(f"{type(error).__name__}: {error} (--verbose shows where)", ExitCode.FAILED)
    sys.exit(int(code))
