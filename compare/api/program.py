"""`abreast run` of a CUDA program."""

import sys
from functools import partial

from ..check.program import INTERRUPTED, ProgramResult, run_program
from ..core.errors import ExitCode
from ..render.output import Output
from ..render.text import script as printer
from ..request.request import Request
from .session import presentation, running


def run_cuda_program(request: Request, output: Output) -> int:
    """Gives the program's own exit code, unless that is 0."""
    # Its output comes before a table, but must not get into JSON or CSV.
    stream = sys.stdout if output.path or output.format == "table" else sys.stderr

    def show(chunk: bytes) -> None:
        stream.buffer.write(chunk)
        stream.flush()

    request = request.simulated
    with running(request, spins=False) as watched:
        report = run_program(watched, show)
    views = partial(printer.sections, report), partial(printer.records, report)
    output.deliver(presentation("run", request, report, *views))
    (result,) = report.results
    assert isinstance(result, ProgramResult)
    if result.reason == INTERRUPTED:
        raise KeyboardInterrupt
    return result.exit_code or ExitCode.of([result.status])
