"""What `trace` does once its options are parsed."""

from functools import partial

from ..core.errors import BadInput, ExitCode
from ..render.output import Output
from ..render.text.trace import page
from ..request.request import Request
from ..trace.result import Selection
from ..trace.run import trace
from .session import presentation, running


def run_trace(request: Request, output: Output, selection: Selection, unfold: bool) -> ExitCode:
    if request.scripts and selection.case is not None:
        raise BadInput(f"{request.names} makes its own inputs: leave out --case")
    request = request.simulated
    with running(request) as watched:
        result = trace(watched, selection)
    views = partial(page.sections, result, unfold), partial(page.records, result)
    output.deliver(presentation("trace", request, result, *views))
    return ExitCode.of([result.status])
