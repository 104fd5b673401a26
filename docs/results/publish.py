"""Rewrites the manual's figures from the result files beside this script."""

import math
import re
import statistics
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from abreast.compare.api.preparation import FOR_THE_SUITE
from abreast.compare.bench.ladder import Change, LadderStep
from abreast.compare.bench.result import BenchReport, BenchResult
from abreast.compare.bench.timing.ceiling import Ceiling
from abreast.compare.core import schema
from abreast.compare.render.text import plot
from abreast.compare.render.text.ladder import describe_changes
from abreast.compare.render.text.layout import describe_input, grouped, unique
from abreast.reference import OPERATIONS
from abreast.reference.cases import format_shape

HERE = Path(__file__).parent
PAGES = [
    HERE.parent / "performance.md",
    HERE.parent.parent / "README.md",
    HERE.parent / "matmul.md",
    HERE.parent / "flash-attention.md",
]
OURS = ("triton", "cuda")
NOTABLE_LOSS = 1.01
MOST_CREDIT = 1.1


def load(name: str) -> tuple[BenchReport, dict[str, str]]:
    document = schema.load(HERE / name)
    results = [BenchResult(**result) for result in document["results"]]
    steps = [
        LadderStep(**step | {"changes": [Change(**change) for change in step["changes"]]})
        for step in document.get("ladder", ())
    ]
    where = document["environment"]
    report = BenchReport(results, Ceiling(**document["ceiling"]), ladder=steps)
    return report, where | where["versions"]


def load_suite() -> tuple[BenchReport, dict[str, str]]:
    """The products have pages of their own, and only some operations have a library's column."""
    report, where = load("suite.json")
    kept = [r for r in report.results if not r.flops and r.impl in FOR_THE_SUITE]
    return replace(report, results=kept), where


def table(header: list[str], rows: list[list[str]], labels: int) -> str:
    rule = ["---"] * labels + ["--:"] * (len(header) - labels)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def means(report: BenchReport) -> str:
    rows = [
        [f"`{of_op[0].op}`"]
        + [
            f"{statistics.geometric_mean(r.share or 0 for r in of_impl):.2f}"
            for of_impl in grouped(of_op, lambda r: r.impl)
        ]
        for of_op in grouped(report.results, lambda r: r.op)
    ]
    impls = [f"`{impl}`" for impl in unique(result.impl for result in report.results)]
    return table(["share of the ceiling", *impls], rows, labels=1)


def cases(report: BenchReport) -> str:
    rows = []
    for case in grouped(report.results, lambda r: (r.op, tuple(r.shape), r.dtype)):
        best_peer = min(r.median_us or 0 for r in case if r.impl not in OURS)
        losses = [
            f"{r.impl} {r.median_us / best_peer - 1:.0%}"
            for r in case
            if r.impl in OURS and r.median_us and r.median_us > NOTABLE_LOSS * best_peer
        ]
        figures = [f"{r.median_us:.1f} ({r.share:.2f})" for r in case]
        what = [f"`{case[0].op}`", format_shape(case[0].shape), case[0].dtype]
        rows.append([*what, *figures, ", ".join(losses)])
    impls = [f"`{impl}`" for impl in unique(result.impl for result in report.results)]
    return table(["operation", "shape", "dtype", *impls, "behind the faster torch"], rows, labels=3)


def machine(report: BenchReport, where: dict[str, str]) -> str:
    assert report.ceiling
    software = "driver {driver}, CUDA {cuda}, torch {torch} and Triton {triton}".format_map(where)
    ceilings = f"{report.ceiling.copy:.0f} GB/s to copy and {report.ceiling.read:.0f} GB/s to read"
    return f"On an {where['gpu']} with {software}. Its ceilings were\n{ceilings}."


def host(report: BenchReport) -> str:
    names = [f"`{result.impl}`" for result in report.results]
    times = [f"{result.host_us:.1f}" for result in report.results]
    return table(["", *names], [["\N{MICRO SIGN}s on the host", *times]], labels=1)


def ladder(report: BenchReport, where: dict[str, str]) -> str:
    results = {result.impl: result for result in report.results}
    rows = [
        [f"`{step.impl}`", step.idea, "; ".join(describe_changes(step)), *rate(results[step.impl])]
        for step in report.ladder
    ]
    rows.append(["`torch`", "cuBLAS", "", *rate(results["torch"])])
    header = ["step", "idea", "what changed", "\N{MICRO SIGN}s", "TFLOP/s"]
    caption = f"These are the times for {describe_input(report.results[0])} on an {where['gpu']}."
    return f"{caption}\n\n{table(header, rows, labels=3)}"


def rate(result: BenchResult) -> list[str]:
    return [f"{result.median_us:.0f}", f"{result.tflops:.0f}"]


def mean_ratios(report: BenchReport, most: float = math.inf) -> list[str]:
    """With `most`, one case that the peer handles badly cannot hide a loss in all the others."""
    ratios = ([r.peer_ratio or 0 for r in report.results if r.impl == name] for name in OURS)
    return [f"{statistics.geometric_mean(min(r, most) for r in own):.2f}" for own in ratios]


def attention(report: BenchReport, where: dict[str, str]) -> str:
    rows = []
    for case in grouped(report.results, describe_input):
        by_name = {result.impl: result for result in case}
        peers = [f"{by_name[name].tflops:.0f}" for name in ("torch:cudnn", "torch:flash")]
        ours = [f"{by_name[name].tflops:.0f} ({by_name[name].peer_ratio:.2f})" for name in OURS]
        rows.append([describe_input(case[0]), *peers, *ours])
    rows.append(["geometric mean", "", "", *(f"({mean})" for mean in mean_ratios(report))])
    header = ["shape", "cuDNN", "FlashAttention-2", *(f"`{name}`" for name in OURS)]
    return f"{machine(report, where)}\n\n{table(header, rows, labels=1)}"


def for_training() -> Iterator[tuple[str, BenchReport]]:
    """Each operation's results, under its name."""
    for name, passes in ("forward.json", ""), ("backward.json", " with backward"):
        report, _ = load(name)
        for own in grouped(report.results, lambda result: result.op):
            yield f"`{own[0].op}`{passes}", replace(report, results=own)


def training() -> str:
    rows = []
    for _, report in for_training():
        for case in grouped(report.results, describe_input):
            by_name = {result.impl: result for result in case}
            peer = by_name[case[0].peer or ""]
            ours = [f"{by_name[x].median_us:.1f} ({by_name[x].peer_ratio:.2f})" for x in OURS]
            rows.append(
                [
                    f"`{peer.op}`",
                    describe_input(peer),
                    f"`{peer.impl}`",
                    f"{peer.median_us:.1f}",
                    *ours,
                ]
            )
    header = ["operation", "input", "fastest peer", "its time", *(f"`{name}`" for name in OURS)]
    return f"{machine(*load('backward.json'))}\n\n{table(header, rows, labels=3)}"


def small() -> str:
    def mean(results: list[BenchResult], impl: str) -> str:
        shares = (result.bare_share or 0 for result in results if result.impl == impl)
        return f"{statistics.geometric_mean(shares):.2f}"

    results, names = load("small.json")[0].results, (*OURS, "torch")
    groups = {f"`{own[0].op}`": own for own in grouped(results, lambda result: result.op)}
    rows = [
        [label, *(mean(own, name) for name in names)]
        for label, own in (groups | {"all four": results}).items()
    ]
    return table(["share of the bare kernel", *(f"`{name}`" for name in names)], rows, labels=1)


def against_libraries() -> str:
    rows = [
        ["`matmul`", "cuBLAS", *mean_ratios(load("matmul_suite.json")[0], MOST_CREDIT)],
        ["`flash_attention`", "cuDNN", *mean_ratios(load("flash_attention.json")[0])],
    ]
    for name, report in for_training():
        peers = unique(f"`{result.peer}`" for result in report.results if result.impl in OURS)
        rows.append([name, " or ".join(peers), *mean_ratios(report)])
    return table(
        ["speed on an H200", "relative to the fastest peer", *(f"`{name}`" for name in OURS)],
        rows,
        2,
    )


def products(report: BenchReport, where: dict[str, str]) -> str:
    rows = []
    for case in grouped(report.results, describe_input):
        by_name = {result.impl: result for result in case}
        ratios = [f"{by_name[name].speedup:.2f}" for name in OURS]
        rows.append([describe_input(case[0]), f"{by_name['torch'].tflops:.0f}", *ratios])
    label = f"geometric mean, with no ratio counted above {MOST_CREDIT}"
    rows.append([label, "", *mean_ratios(report, MOST_CREDIT)])
    header = ["MxNxK", "cuBLAS, TFLOP/s", *(f"`{name}`" for name in OURS)]
    return f"{machine(report, where)}\n\n{table(header, rows, labels=1)}"


def refreshed(page: Path) -> str:
    """The page, with each part between <!-- NAME --> and <!-- end --> made anew."""
    suite, where = load_suite()
    parts = {
        "machine": machine(suite, where),
        "means": means(suite),
        "cases": cases(suite),
        "host": host(load("host.json")[0]),
        "ladder": ladder(*load("matmul_ladder.json")),
        "products": products(*load("matmul_suite.json")),
        "attention": attention(*load("flash_attention.json")),
        "training": training(),
        "small": small(),
        "libraries": against_libraries(),
    }
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n{parts[found[1]]}\n<!-- end -->",
        page.read_text("utf-8"),
        flags=re.DOTALL,
    )


def main() -> None:
    for page in PAGES:
        page.write_text(refreshed(page), "utf-8")
    suite, where = load_suite()
    on_rows = replace(suite, results=[r for r in suite.results if OPERATIONS[r.op].family.item])
    picture = HERE / "suite.png"
    picture.write_bytes(plot.draw(on_rows, f"The standard suite on an {where['gpu']}", picture))
    suite, where = load("matmul_suite.json")
    picture = HERE / "roofline.png"
    picture.write_bytes(plot.draw(suite, f"On an {where['gpu']}", picture, only_rooflines=True))


if __name__ == "__main__":
    main()
