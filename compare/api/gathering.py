"""Runs everything that the report shows."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ..bench.run import BenchOptions, bench
from ..ir.stages import IrReport, add_linear_layouts, compile_all
from ..maps.result import IndexMap
from ..overview.run import CompareReport, compare
from ..render.html.pictures import CELLS_AT_AN_END
from ..request.request import Request


@dataclass
class FullReport(CompareReport):
    ir: IrReport = field(default_factory=lambda: IrReport([]))


def gather(request: Request) -> FullReport:
    report = FullReport(**vars(compare(request, checks_our_gradients=True)))
    for index_map in report.map.maps:
        _keep_what_is_drawn(index_map)
    for op in request.ops:
        own = request.of_only(op).with_one_dtype(op)
        compiled = tuple(each for each in own.implementations if each.can_be_simulated)
        simulated = replace(own.simulated, implementations=compiled)
        report.ir.compilations += compile_all(simulated).compilations
        has_more_shapes = any(shape != op.timing_shape for shape in op.standard_shapes)
        if has_more_shapes and not (own.target.is_simulated or own.sets_layout):
            timed = {(each.op, each.shape) for each in report.bench.results}
            suite = bench(own, BenchOptions(suite="standard"), ceiling=report.bench.ceiling)
            report.bench.results += [r for r in suite.results if (r.op, r.shape) not in timed]
    add_linear_layouts(report.ir)
    return report


def _keep_what_is_drawn(index_map: IndexMap) -> None:
    counts = {tensor.name: math.prod(tensor.shape) for tensor in index_map.tensors}
    index_map.accesses = [
        each.where(np.minimum(each.index, counts[each.tensor] - each.index) <= CELLS_AT_AN_END)
        for each in index_map.accesses
        if each.tensor in counts
    ]
