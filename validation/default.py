"""Coverage of the default model on data from other processes, compared with lme4 and Welch."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from ratscli.common.options import FitOptions
from ratscli.posterior.summaries import build_summary_table
from ratscli.results.effects import compute_effects
from validation import truths
from validation.common import (
    Row,
    build_design,
    format_verdict,
    map_in_processes,
    print_header,
    print_row,
    sample_single_chain,
)
from validation.truths import TRUTHS, TwoArmStudy, compute_true_effect

LME4_SCRIPT = Path(__file__).with_name("lines.R")
RSCRIPT = Path(__file__).parents[1] / "build" / "peers" / "bin" / "Rscript"
GROUP_SIZES = (5, 10, 30)
CONTRASTS = ["slope", "level"]
LINEAR_TRUTH = "Straight lines"
MIN_TRUTH_COVERAGE_PERCENT = 91  # of the default's 95% intervals, for each truth
MIN_SIZE_COVERAGE_PERCENT = 94  # of the default's 95% intervals, for each group size
MAX_WIDTH_RATIO = 1.1  # of the default's intervals to those of birats-mvn, on LINEAR_TRUTH
# The method and contrast of each column of the coverage tables.
COVERAGE_COLUMNS = [
    ("auto", "answer"),
    ("auto", "slope"),
    ("auto", "level"),
    ("lme4", "slope"),
    ("lme4", "level"),
    ("Welch", "level"),
]


class StudyTask(NamedTuple):
    truth_name: str  # a key of TRUTHS
    group_size: int
    study_index: int  # the treatment has an effect only if this is odd
    seed: int


def _simulate_task(task: StudyTask) -> TwoArmStudy:
    """Simulate the study of `task`. The same `task` always gives the same study."""
    truth_index = [*TRUTHS].index(task.truth_name)
    rng = np.random.default_rng([task.seed, truth_index, task.group_size, task.study_index])
    return truths.simulate_two_arm_study(
        TRUTHS[task.truth_name], task.group_size, task.study_index % 2, rng
    )


def _fit_variant(study: TwoArmStudy, variant: str, seed: int) -> list[Row]:
    """Fit `variant` to `study`. Return a row with the 95% interval and the truth of each contrast.

    The contrasts are the differences in mean slope and in final level, over the period in which
    both arms were measured. The variant "auto" also has "answer", the leading effect of the fit.
    """
    options: FitOptions = {"group": "group", "variant": variant}
    if study.detection_limit:
        options["detection_limit"] = study.detection_limit
    design = build_design(study.frame, options)
    result = sample_single_chain(design, seed, CONTRASTS)
    (start, end), _ = design.model.groups.get_shared_window([0, 1])

    def build_row(contrast: str, summary: Row, truth: float) -> Row:
        return {
            "method": variant,
            "contrast": contrast,
            "truth": truth,
            "low": summary["q2.5"],
            "high": summary["q97.5"],
            "end_time": end,
            "is_log_scale": design.model.scales.log,
        }

    true_level = study.compute_difference(end)
    true_slope = (true_level - study.compute_difference(start)) / (end - start)
    slope, level = build_summary_table(result.quantities, result.convergence).to_dict("records")
    rows = [build_row("slope", slope, true_slope), build_row("level", level, true_level)]
    if variant == "auto":
        effect = compute_effects(result.posterior, result.diagnostics).to_dict("records")[0]
        rows.append(build_row("answer", effect, compute_true_effect(effect, study.curves)))
    return rows


def _fit_task(task: StudyTask) -> list[Row]:
    """Return the intervals of "auto" for the study of `task`, and on lines those of birats-mvn."""
    study = _simulate_task(task)
    variants = ["auto", "birats-mvn"] if task.truth_name == LINEAR_TRUTH else ["auto"]
    return [row for variant in variants for row in _fit_variant(study, variant, task.study_index)]


def _compute_welch_interval(frame: pd.DataFrame, end_time: float) -> tuple[float, float]:
    """Return Welch's 95% interval for treated minus control at `end_time`.

    It uses each subject's nearest measurement, if that is within a tenth of the study's duration.
    Both limits are NaN if an arm has fewer than two such subjects.
    """
    distance = (frame["time"] - end_time).abs()
    nearby = frame.assign(distance=distance)[distance <= np.ptp(frame["time"]) / 10]
    arms = nearby.sort_values("distance").drop_duplicates("id").groupby("group")["response"]
    if len(arms) < 2 or arms.size().min() < 2:
        return np.nan, np.nan
    test = stats.ttest_ind(arms.get_group("treated"), arms.get_group("control"), equal_var=False)
    low, high = test.confidence_interval()
    return low, high


def _compute_lme4_intervals(frames: list[pd.DataFrame], end_times: list[float]) -> pd.DataFrame:
    """Return lme4's 95% intervals for the differences in level at `end_times`, and in slope.

    The column "study" indexes `frames`. The intervals are Student's t, with two degrees of freedom
    fewer than there are subjects. Each study is standardized for lme4, and its results scaled back.
    """
    standardized_frames, row_scales = [], []
    for index, (frame, end_time) in enumerate(zip(frames, end_times, strict=True)):
        response_sd, duration = frame["response"].std(), np.ptp(frame["time"])
        standardized_frames.append(
            frame[["id", "group"]].assign(
                study=index,
                time=(frame["time"] - end_time) / duration,
                response=frame["response"] / response_sd,
            )
        )
        subject_count = frame["id"].nunique()
        # The script writes two rows for each study: the level, then the slope.
        row_scales += [(response_sd, subject_count), (response_sd / duration, subject_count)]
    with tempfile.TemporaryDirectory() as directory:
        input_path, output_path = Path(directory, "studies.csv"), Path(directory, "lines.csv")
        pd.concat(standardized_frames).to_csv(input_path, index=False)
        subprocess.run([RSCRIPT, LME4_SCRIPT, input_path, output_path], check=True)
        estimates = pd.read_csv(output_path)
    units, subject_counts = np.transpose(row_scales)
    center = estimates["estimate"] * units
    half_width = estimates["se"] * units * stats.t(subject_counts - 2).ppf(0.975)
    return estimates[["study", "contrast"]].assign(
        low=center - half_width, high=center + half_width, method="lme4"
    )


def _compute_peer_intervals(tasks: list[StudyTask], rats_intervals: pd.DataFrame) -> pd.DataFrame:
    """Return the intervals of lme4 and Welch, with the end times and truths of `rats_intervals`."""
    frames = [_simulate_task(task).frame for task in tasks]
    end_times = rats_intervals.groupby("study")["end_time"].first().tolist()
    welch_limits = map(_compute_welch_interval, frames, end_times, strict=True)
    welch = pd.DataFrame(welch_limits, columns=["low", "high"])
    welch = welch.assign(contrast="level", method="Welch").reset_index(names="study").dropna()
    intervals = pd.concat([_compute_lme4_intervals(frames, end_times), welch])
    return intervals.merge(rats_intervals.query("method == 'auto'")[["study", "contrast", "truth"]])


def score_studies(tasks: list[StudyTask], use_peers: bool = True) -> pd.DataFrame:
    """Return a row for each study, method and contrast, with the fields of its task.

    `is_covered` says whether the interval contains the truth, and `relative_width` is its width
    divided by that of "auto". `use_peers` adds lme4, which needs R, and Welch's test.
    """
    results = map_in_processes(_fit_task, tasks, ["marginal_line", "marginal"])
    table = pd.DataFrame(
        row | {"study": index} for index, rows in enumerate(results) for row in rows
    )
    if use_peers:
        table = pd.concat([table, _compute_peer_intervals(tasks, table)])
    table = table.join(pd.DataFrame(tasks), on="study")
    table["is_covered"] = table["truth"].between(table["low"], table["high"])
    table["width"] = table["high"] - table["low"]
    auto_widths = table.query("method == 'auto'").set_index(["study", "contrast"])["width"]
    table = table.join(auto_widths.rename("auto_width"), on=["study", "contrast"])
    return table.eval("relative_width = width / auto_width")


def _report_coverage(table: pd.DataFrame, key_column: str, title: str, min_percent: float) -> bool:
    """Print each method's coverage in `table` for each value of `key_column`, headed by `title`.

    Return whether every coverage of "auto" reaches `min_percent`.
    """
    print_header([title], [*map(" ".join, COVERAGE_COLUMNS), "Log taken"])
    table = table.assign(coverage_percent=100 * table["is_covered"])
    verdicts = []
    for label, rows in table.groupby(key_column, sort=False):
        by_column = rows.groupby(["method", "contrast"])
        coverages = by_column["coverage_percent"].mean()
        widths = by_column["relative_width"].median()
        cells = []
        for method, contrast in COVERAGE_COLUMNS:
            cell = f"{coverages[method, contrast]:.1f}"
            cells.append(cell if method == "auto" else f"{cell} ({widths[method, contrast]:.2f})")
        log_fraction = rows.query("method == 'auto'")["is_log_scale"].mean()
        verdicts.append(coverages["auto"].min() >= min_percent)
        print_row(label, *cells, f"{log_fraction:.0%}", format_verdict(verdicts[-1]))
    return all(verdicts)


def _report_widths(table: pd.DataFrame) -> bool:
    """Print how much wider the intervals of "auto" are than those of birats-mvn, by group size.

    Return whether every mean ratio in `table` is at most MAX_WIDTH_RATIO.
    """
    print_header(["Subjects a group, on straight lines"], CONTRASTS)
    rows = table.query("method == 'birats-mvn'").eval("width_ratio = 1 / relative_width")
    mean_ratios = rows.pivot_table("width_ratio", "group_size", "contrast")[CONTRASTS]
    verdicts = []
    for group_size, ratios in mean_ratios.iterrows():
        verdicts.append(ratios.max() <= MAX_WIDTH_RATIO)
        cells = [f"{ratio - 1:+.1%}" for ratio in ratios]
        print_row(group_size, *cells, format_verdict(verdicts[-1]))
    return all(verdicts)


def report_default(study_count: int = 300, seed: int = 2027) -> bool:
    """Print coverages and widths in `study_count` studies a truth. Return whether all pass."""
    tasks = [
        StudyTask(truth_name, group_size, index, seed)
        for truth_name in TRUTHS
        for group_size in GROUP_SIZES
        for index in range(study_count // len(GROUP_SIZES))
    ]
    table = score_studies(tasks)
    verdicts = [
        _report_coverage(table, "truth_name", "Truth", MIN_TRUTH_COVERAGE_PERCENT),
        _report_coverage(table, "group_size", "Subjects a group", MIN_SIZE_COVERAGE_PERCENT),
        _report_widths(table),
    ]
    return all(verdicts)
