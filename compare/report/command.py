"""`abreast report`, from saved results. `commands.run_report` makes fresh ones."""

from collections.abc import Sequence
from pathlib import Path

from .. import saved
from ..errors import BadInput, ExitCode
from ..writing import deliver_text
from . import page


def report_saved(paths: Sequence[Path], destination: Path | None) -> ExitCode:
    if destination and destination.suffix == ".json":
        raise BadInput("saved results make a page: name it with -o FILE.html")
    deliver_text(destination, page.render({str(path): saved.load(path) for path in paths}))
    return ExitCode.PASSED
