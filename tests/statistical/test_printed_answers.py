"""A property test of the printed answer, on random ordinary designs."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.helpers.marks import mark_long, mark_slow
from tests.helpers.printed import NUMBER, get_max_line_length, join_lines, parse_effects, run_rats

ARMS = ("control", "armA", "armB", "armC")


def simulate_design(seed):
    """Return a random study as a wide table, its visit days, and each arm's count of deaths."""
    rng = np.random.default_rng([25, seed])
    arm_count, arm_size = rng.integers(2, 5), rng.choice([3, 4, 6, 10])
    response = ("weight", "volume", "length")[seed % 3]
    run_in = np.arange(-7 * rng.choice([0, 0, 1, 3]), 0, 7)
    days = np.array([*run_in, 0, *np.cumsum(rng.choice([2, 3, 7, 14], rng.integers(3, 8)))])
    arm, scaled_time = np.repeat(np.arange(arm_count), arm_size), days / days[-1]
    exposure = np.maximum(scaled_time, 0) ** rng.choice([0.4, 1, 1])
    effect = (np.arange(arm_count) > 0) * rng.choice([0, -1, -0.5, 0.5], arm_count)
    level, slope = rng.normal(size=(2, len(arm), 1))
    trend = scaled_time.clip(-1) * (1 + 0.15 * slope) + effect[arm, None] * exposure
    noise = rng.normal(size=trend.shape)
    values = {
        "weight": 24 + 1.2 * level + 3 * trend + 0.25 * noise,
        "volume": 150 * np.exp(0.2 * level + 2 * trend + 0.1 * noise),
        "length": 400 + 20 * level + 250 * trend + 6 * noise,
    }[response] * rng.choice([1, 0.001])
    frame = pd.DataFrame(values, columns=[f"{response} day {day}" for day in days], dtype=object)
    is_dead = (rng.random(len(arm)) < 0.25) & (np.arange(len(arm)) % arm_size > 0) & (seed % 2 == 1)
    for index in np.flatnonzero(is_dead):
        frame.iloc[index, -rng.integers(1, 3) :] = "dead"
    frame.insert(0, "arm", np.array(ARMS)[arm])
    return frame.rename_axis("mouse"), days, np.bincount(arm, is_dead).astype(int)


def compute_empirical_effects(frame, days, unit):
    """Return each treated arm's mean change from day 0 minus the control's, and a standard error.

    The change is a log ratio, a percentage or a difference, according to the printed `unit`.
    """
    baseline = frame.iloc[:, 1 + days.tolist().index(0)].astype(float)
    final = frame.iloc[:, -1].astype(float)
    if unit == "ratio":
        change = np.log(final / baseline)
    elif unit == "percentage points":
        change = 100 * (final / baseline - 1)
    else:
        change = final - baseline
    arms = change.groupby(frame["arm"], sort=False)
    means = arms.mean().to_numpy()
    return means[1:] - means[0], np.sqrt(2 * arms.var().mean() / arms.size().iloc[0])


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *map(mark_slow, range(3, 12)), *map(mark_long, range(12, 60))]
)
def test_printed_answer_agrees_with_the_empirical_effects_and_death_counts(seed, tmp_path):
    frame, days, death_counts = simulate_design(seed)
    frame.to_csv(tmp_path / "study.csv")
    output = run_rats("fit", tmp_path / "study.csv", "--group", "arm", "--quiet").stdout
    assert get_max_line_length(output) <= 80
    text = join_lines(output)
    assert text.startswith("From day 0 to")

    table_rows = re.findall(
        rf" ({NUMBER}) +({NUMBER}) to ({NUMBER})(?: +[<>]?[\d.]+)?$", output, re.M
    )
    effects = parse_effects(output)
    assert len(effects) == len(death_counts) - 1
    assert len(table_rows) >= 3 * len(effects) + 3
    for estimate, low, high in [*table_rows, *(effect[2:] for effect in effects)]:
        assert float(low) <= float(estimate) <= float(high)

    arm_size = len(frame) // len(death_counts)
    death_caveat = " ".join(re.findall(r"Subjects died: (.*?)\. ", text))
    printed_deaths = re.findall(rf"(\d+) of {arm_size} in (\w+)", death_caveat)
    expected_deaths = {arm: count for arm, count in zip(ARMS, death_counts, strict=False) if count}
    assert {arm: int(count) for count, arm in printed_deaths} == expected_deaths

    if not death_counts.any():
        expected, standard_error = compute_empirical_effects(frame, days, effects[0].unit)
        printed = np.array([effect.estimate for effect in effects])
        printed = np.log(printed) if effects[0].unit == "ratio" else printed
        assert printed == pytest.approx(expected, abs=1.5 * standard_error)
