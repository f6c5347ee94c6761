"""`python -m validation.reproduce [SEED]`: check the five classic variants against exact results.

reference.json holds posterior means and SDs under the published priors, by data case and variant.
They were computed by quadrature, with no MCMC.
"""

import json
import sys
from importlib.resources import files
from itertools import product
from pathlib import Path

import pandas as pd

import ratscli
from ratscli.common.options import BACKENDS

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
MAX_ERROR_SD = 0.04  # of any posterior mean or SD, in exact posterior SDs


def load_rats(case: str) -> pd.DataFrame:
    """Return the bundled rat weights: all if `case` is "complete", and 60 fewer if "missing".

    In the second case, rats 6 to 30 lack their last one to four weights, which are NaN.
    """
    frame = pd.read_csv(str(files("ratscli.data") / "rats.csv"), dtype={"weight": float})
    if case == "missing":
        last_day = pd.cut(frame["rat"], [0, 5, 10, 20, 25, 30], labels=[36, 29, 22, 15, 8])
        frame.loc[frame["day"] > last_day.astype(int), "weight"] = None
    return frame


def compute_max_error(fit: ratscli.Fit, exact: dict[str, dict[str, float]]) -> float:
    """Return the largest error in a population parameter's mean or SD, in exact posterior SDs.

    `exact` maps each parameter's name to its "mean" and "sd". Subject effects and missing weights
    are skipped.
    """
    estimates = fit.estimates.set_index("name")
    return max(
        abs(estimates.loc[name, statistic] - moments[statistic]) / moments["sd"]
        for name, moments in exact.items()
        if not name.startswith(("beta[", "Y["))
        for statistic in ("mean", "sd")
    )


def report_errors(seed: int = 1) -> bool:
    """Print the error of each case, variant and backend. Return whether all converge and agree."""
    print(f"The largest error of a mean or SD, in posterior SDs. The limit is {MAX_ERROR_SD}.")
    print(f"{'data':10}{'variant':22}{'program':19}error")
    verdicts = []
    for case, variants in REFERENCE.items():
        for (variant, exact), backend in product(variants.items(), BACKENDS):
            fit = ratscli.fit(
                load_rats(case),
                variant=variant,
                priors="bugs",
                backend=backend,
                draws=5000,
                seed=seed,
            )
            error = compute_max_error(fit, exact)
            verdicts.append(error <= MAX_ERROR_SD and fit.diagnostics.ok)
            verdict = "ok" if verdicts[-1] else "FAIL"
            print(f"{case:10}{variant:22}{fit.posterior.program:19}{error:.3f}  {verdict}")
    return all(verdicts)


if __name__ == "__main__":
    sys.exit(0 if report_errors(*map(int, sys.argv[1:])) else 1)
