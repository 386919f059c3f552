"""The ROC figure: one panel per machine, one curve per method and rank."""

from collections.abc import Sequence
from itertools import cycle
from math import ceil, sqrt

import numpy as np
from matplotlib.axes import Axes
from sklearn.metrics import roc_curve

from oddhum.evaluation.experiment import Experiment
from oddhum.evaluation.results import Result, group_by
from oddhum.evaluation.statistics import select_best_on_test
from oddhum.plotting.style import METHOD_COLORS, create_figure, render_figure
from oddhum.support.text import escape_control_characters
from oddhum.support.types import FloatArray

_FALSE_POSITIVE_RATES = np.linspace(0, 1, 1001)
_PANEL_INCHES = 3.8
# Each method is thinner than the previous one, so that coinciding curves remain visible.
_LINE_WIDTHS = (3.2, 2.1, 1.2, 0.7)


def draw_roc_figure(experiment: Experiment) -> bytes | None:
    """Return a PNG, or None without labels. The paper's protocol shows only the best ranks."""
    machines = group_by((r for r in experiment.results if r.metrics), lambda r: r.machine.name)
    if not machines:
        return None
    column_count = max(min(len(machines), 3), ceil(sqrt(len(machines))))
    row_count = ceil(len(machines) / column_count)
    with create_figure(_PANEL_INCHES * column_count, _PANEL_INCHES * row_count) as figure:
        for index, (name, results) in enumerate(machines.items(), 1):
            title = escape_control_characters(name)
            axes = figure.add_subplot(row_count, column_count, index, title=title)
            _draw_machine(axes, results, best_only=experiment.config.paper)
        return render_figure(figure)


def compute_mean_roc_curve(result: Result) -> tuple[FloatArray, FloatArray]:
    """Return false-positive rates, and true-positive rates averaged over seeds and folds."""
    runs = (run.labeled_scores for run in result.runs)
    curves = (roc_curve(run.faulty, run.scores)[:2] for run in runs)
    mean_rates = np.mean([np.interp(_FALSE_POSITIVE_RATES, *curve) for curve in curves], axis=0)
    return np.append(0, _FALSE_POSITIVE_RATES), np.append(0, mean_rates)


def _draw_machine(axes: Axes, results: Sequence[Result], *, best_only: bool) -> None:
    axes.plot([0, 1], [0, 1], color="0.85", linewidth=1)
    by_method = group_by(results, lambda result: result.method)
    for (method, variants), width in zip(by_method.items(), cycle(_LINE_WIDTHS)):
        plotted = [select_best_on_test(variants)] if best_only else variants
        marker = "†" if sum(result.has_fixed_rank for result in variants) > len(plotted) else ""
        for result, line_style in zip(plotted, cycle(["-", "--", ":", "-."])):
            label = f"{result.label}{marker}: {result.auc:.3f}"
            curve = compute_mean_roc_curve(result)
            axes.plot(*curve, line_style, color=METHOD_COLORS[method], lw=width, label=label)
    axes.set(xlabel="false-positive rate", ylabel="true-positive rate")
    has_selected_rank = any("†" in label for label in axes.get_legend_handles_labels()[1])
    title = "AUC († best K on test)" if has_selected_rank else "AUC"
    axes.legend(title=title, loc="best", fontsize="small", frameon=True, edgecolor="none")
