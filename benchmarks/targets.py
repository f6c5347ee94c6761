"""The speed targets of rats, and their comparison with the metrics of one run."""

from benchmarks.tables import print_header, print_row

Metrics = dict[tuple[str, str], float]  # by the case and the unit, as in TARGETS
README_RATIO = " times as long as the README's fit"

# By case and unit. A unit that starts with × is a speedup, and its target is a minimum. Any other
# target is a maximum. A unit is printed directly after its number.
TARGETS = {
    "3,000 irregular": {"× MCMCglmm": 50, "× lme4": 1.2},
    "30,000 irregular": {"× MCMCglmm": 100, "× lme4": 1.5},
    "3,000 irregular, AR(1)": {"× nlme": 1},
    "3,000 irregular, `auto`": {
        " times as long as `birats-mvn`": 5,
        " times as long as a tenth of it": 10,
    },
    "The default's first compile": {" times as long as an empty one": 1.6, " GB": 2.5},
    "`rats report`": {README_RATIO: 2},
    "`rats power`": {"× commit 83bfe38": 5},
    "Cures": {README_RATIO: 4},
    "Cages and litters": {README_RATIO: 4},
    "12 arms": {README_RATIO: 4},
    "An efficacy study": {README_RATIO: 5},
    "30 arms": {README_RATIO: 5},
    "100 arms": {README_RATIO: 15},
    "Censored line, 30 subjects": {"× JAGS": 2},
    "Censored line, 300 subjects": {"× JAGS": 5},
    "A plate of 96 wells, logistic": {" times as long as nlme": 3},
    "ChickWeight by diet, logistic": {"× release 0.1.0": 3, " retries in 10 seeds": 1},
    "The rats": {"× JAGS": 2},
    "3,000 balanced": {"× MCMCglmm": 50, "× lme4": 1.5},
    "200,000 balanced": {"× MCMCglmm": 3000, "× lme4": 10},
}


def print_targets(metrics: Metrics) -> None:
    """Print each of `metrics` that has a target, to three significant digits, and if it is met."""
    print_header("Data and model", "Measured", "Target", "Met")
    for case, targets in TARGETS.items():
        for unit, target in targets.items():
            value = metrics.get((case, unit))
            if value is None:
                continue
            if unit.startswith("×"):
                target_text, is_met = f"{target:,}×", value >= target
            else:
                target_text, is_met = f"at most {target}", value <= target
            rounded = float(f"{value:.3g}")
            print_row(case, f"{rounded:,g}{unit}", target_text, "yes" if is_met else "**no**")
