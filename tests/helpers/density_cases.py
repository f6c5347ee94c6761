"""The studies and parameter values at which the Stan programs' densities are checked."""

import re
from functools import partial

import numpy as np

from ratscli.model.draws import take_draws
from ratscli.sampling.nuts import run_nuts
from ratscli.sampling.settings import SamplerSettings
from ratscli.sampling.workspace import run_sampler
from ratscli.toolchain.compilation import ensure_executable, get_program_path
from tests.helpers.marks import mark_long
from tests.helpers.studies import (
    draw_random_case,
    load_public_dataset,
    simulate_caged_lines,
    simulate_lines,
    simulate_sigmoids,
    simulate_tumors,
)

POINT_COUNT = 5
SCHEDULE = (1, 2, 4, 7, 12)
MANY_TERMS = {
    "group": "arm",
    "covariate": ["dose", "sex"],
    "curve": "quadratic",
    "sigma_by_group": True,
}
CUSTOM_PRIORS = {
    "mu_beta[1]": "normal(48, 3)",
    "mu_beta[2]": "normal(1.5, 0.4)",
    "sigma_beta[1]": "exponential(0.3)",
    "sigma_beta[2]": "lognormal(-1, 0.5)",
    "sigma": "half_normal(2)",
    "r": "lkj(3)",
}
CHICKS = load_public_dataset("ChickWeight").query("id % 3 == 0")
RUN_IN = simulate_lines(24, 18, (-9, -6, -3, 0, 1, 3, 7, 12))
SMOOTH = {"group": "arm", "curve": "smooth", "subject_curve": "linear"}
LOGISTIC = {"variant": "logistic", "group": "arm"}
# A case is a data frame and the options to fit it with. These use marginal_line.stan.
LINE_CASES = {
    "irregular": (simulate_lines(1), {}),
    "independent effects": (simulate_lines(2), {"variant": "birats-indep"}),
    "published": (simulate_lines(3, schedule=SCHEDULE, observed_fraction=0.7), {"priors": "bugs"}),
    "published rats": (simulate_lines(4), {"variant": "rats", "priors": "bugs"}),
    "custom priors": (simulate_lines(5), {"priors": CUSTOM_PRIORS, "log": False}),
    "groups": (simulate_lines(6, 30), MANY_TERMS | {"subject_curve": "linear"}),
    "balanced groups": (simulate_lines(7, 30, SCHEDULE), {"group": "arm", "log": True}),
}
BOTH_LIMITS = {"detection_limit": 52, "upper_limit": 68}
CENSORED_CASES = {
    "censored": (simulate_lines(14), {"detection_limit": 56, "priors": "bugs"}),
    "both limits": (simulate_lines(29, 18, SCHEDULE), SMOOTH | BOTH_LIMITS),
    "both limits, ar1, crossed clusters": (
        simulate_caged_lines(8),
        {"group": "arm", "cluster": ["cage", "litter"], "residuals": "ar1", **BOTH_LIMITS},
    ),
    "upper limit, unstructured": (
        simulate_lines(30, 24, SCHEDULE, observed_fraction=0.9),
        {"variant": "birats-unstructured", "upper_limit": 68},
    ),
}
CASES = (
    LINE_CASES
    | CENSORED_CASES
    | {f"random {seed}": draw_random_case(seed) for seed in range(40)}
    | {
        "balanced cages": (
            simulate_caged_lines(1, 60, observed_fraction=1),
            {"group": "arm", "cluster": ["room", "cage"]},
        ),
        "balanced litters, ar1": (
            simulate_caged_lines(2, 90, observed_fraction=1),
            {"group": "arm", "cluster": "pen", "residuals": "ar1"},
        ),
        "cages at a distant origin": (
            simulate_caged_lines(3).assign(t=lambda frame: frame["t"] + 300),
            {"variant": "birats-indep", "cluster": "cage", "priors": {"r_cluster": "lkj(3)"}},
        ),
        "custom, quadratic subjects": (
            simulate_lines(21, 30),
            {"priors": CUSTOM_PRIORS, "subject_curve": "quadratic"},
        ),
        "auto": (simulate_caged_lines(4), {"variant": "auto", "group": "arm"}),
        "run-in": (RUN_IN, SMOOTH),
        "randomized": (
            simulate_caged_lines(7, observed_fraction=1),
            SMOOTH | {"randomized": True, "cluster": "litter"},
        ),
        "randomized lines": (
            simulate_lines(23, 18, SCHEDULE),
            {"group": "arm", "randomized": True},
        ),
        "randomized run-in": (RUN_IN, SMOOTH | {"randomized": True}),
        "auto, ar1": (
            simulate_caged_lines(5),
            {"variant": "auto", "group": "arm", "residuals": "ar1"},
        ),
        "auto on the log scale": (simulate_tumors(6), {"variant": "auto", "group": "arm"}),
        "ar1 irregular": (
            simulate_lines(8, rho=0.6),
            {"variant": "birats-ar1", "priors": {"rho": "beta(2, 3)"}},
        ),
        "ar1, missed visits": (
            simulate_lines(9, 60, SCHEDULE, observed_fraction=0.85),
            {"variant": "birats-ar1"},
        ),
        "ar1 groups": (
            simulate_lines(10, 60, SCHEDULE, observed_fraction=0.9),
            {"variant": "birats-ar1", **MANY_TERMS},
        ),
        "unstructured, missed visits": (
            simulate_lines(11, 60, SCHEDULE, observed_fraction=0.8),
            {"variant": "birats-unstructured"},
        ),
        "unstructured groups": (
            simulate_lines(12, 60, SCHEDULE, observed_fraction=0.9),
            {"variant": "birats-unstructured", **MANY_TERMS},
        ),
        "robust": (
            simulate_lines(13, 30),
            {"variant": "birats-robust", "detection_limit": 54, "upper_limit": 75, **MANY_TERMS},
        ),
        "robust lines": (
            simulate_lines(22, 30),
            MANY_TERMS | {"robust": True, "subject_curve": "linear"},
        ),
        "robust, nearly normal": (
            simulate_lines(20, 30),
            {"variant": "birats-robust", "detection_limit": 60, "priors": {"nu": "gamma(1000, 1)"}},
        ),
        "dropout": (
            simulate_lines(15, 20, SCHEDULE, observed_fraction=0.6),
            {"variant": "rats-dropout", "dropout_effect": -0.2},
        ),
        "logistic": (
            simulate_sigmoids(16, "logistic", False),
            {"variant": "logistic", "group": "arm"},
        ),
        "logistic log": (
            simulate_sigmoids(17, "logistic", True),
            {"variant": "logistic", "log": True},
        ),
        "gompertz": (simulate_sigmoids(18, "gompertz", False), {"variant": "gompertz"}),
        "logistic on ridges": (CHICKS, {"variant": "logistic", "group": "Diet"}),
        "gompertz on ridges, with a floor": (
            CHICKS,
            {"variant": "gompertz", "log": True, "floor": True},
        ),
        "logistic in cages, with covariates": (
            simulate_sigmoids(25, "logistic", False, 16, floor=30),
            LOGISTIC | {"cluster": ["cage", "litter"], "covariate": ["sex", "size", "dose"]},
        ),
        "logistic, ar1 and proportional noise": (
            simulate_sigmoids(26, "logistic", False).iloc[lambda frame: frame.index % 7 > 0],
            LOGISTIC | {"residuals": "ar1", "sigma_by_size": True, "sigma_by_group": True},
        ),
        "logistic, robust and censored": (
            simulate_sigmoids(27, "logistic", False),
            LOGISTIC
            | {"robust": True, "sigma_by_size": True, "detection_limit": 40, "upper_limit": 190},
        ),
        "logistic log, with a time-varying covariate": (
            simulate_sigmoids(28, "logistic", True),
            LOGISTIC | {"log": True, "covariate": "dose", "floor": True},
        ),
        "gompertz log": (
            simulate_sigmoids(19, "gompertz", True),
            {"variant": "gompertz", "log": True, "detection_limit": 5},
        ),
    }
)


def draw_test_points(stan_input):
    """Return Stan's variables at POINT_COUNT points, each a short run from a random start."""
    settings = SamplerSettings(
        chains=POINT_COUNT, draws=2, warmup=20, max_depth=3, use_dense_metric=False
    )
    executable = ensure_executable(get_program_path(stan_input.program))
    output = run_sampler(partial(run_nuts, executable, settings, 1), stan_input.data)
    # cmdstanpy cannot read a chain with a single draw, so each has two.
    return take_draws(output.variables, slice(None, None, 2))


def list_cases(*families):
    """Return the names of the CASES of these `families`: sigmoid, explicit or marginal.

    A case is explicit if only that backend can fit it. Most random cases are marked as long.
    """
    return [
        mark_long(name) if re.fullmatch(r"random \d\d", name) else name
        for name, (_, options) in CASES.items()
        if _get_family(options) in families
    ]


def _get_family(options):
    if options.get("variant") in ("logistic", "gompertz"):
        return "sigmoid"
    is_robust = options.get("robust") or options.get("variant") == "birats-robust"
    return "explicit" if is_robust or "dropout_effect" in options else "marginal"


def flatten_point(point, names):
    """Return the Stan CSV columns of the variables `names`, and their values in `point`."""
    columns, values = [], []
    for name in names:
        transposed = np.asarray(point.get(name, ())).T  # the CSV's order is column-major
        for index in np.ndindex(transposed.shape):
            columns.append(".".join([name, *(str(i + 1) for i in reversed(index))]))
            values.append(transposed[index])
    return columns, np.array(values)
