"""Each prior and likelihood in stan/functions against SciPy, through functions.stan."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, special, stats

from ratscli.sampling.density import DensityEvaluator
from ratscli.sampling.workspace import run_sampler
from ratscli.toolchain.compilation import STAN_DIRECTORY, ensure_executable
from tests.helpers.dense import estimate_log_jacobian

PROGRAM_PATH = Path(__file__).with_name("functions.stan")
POINTS = np.random.default_rng(1).normal(0, 0.6, (8, 12))
INITIAL_CHOLESKY = np.array([[1.2, 0, 0], [0.4, 0.8, 0], [-0.3, 0.5, 0.6]])
HALF_NORMAL, EXPONENTIAL = stats.halfnorm(0, 1.5), stats.expon(0, 1 / 0.7)


def compute_log_sd_density(distribution, log_sd):
    return distribution.logpdf(np.exp(log_sd)) + log_sd


def build_covariance(log_sd, atanh_partials):
    """Return the covariance with the partial correlations (2, 1), (3, 1), and (3, 2) given 1."""
    r = list(np.tanh(atanh_partials))
    if len(r) == 3:
        r[2] = r[0] * r[1] + r[2] * np.sqrt((1 - r[0] ** 2) * (1 - r[1] ** 2))
    lower = np.zeros((len(log_sd), len(log_sd)))
    lower[np.tril_indices(len(log_sd), -1)] = r
    return (np.eye(len(log_sd)) + lower + lower.T) * np.exp(np.add.outer(log_sd, log_sd))


def compute_lkj_density(atanh_partials, shape):
    size = 2 if len(atanh_partials) == 1 else 3

    def to_correlations(values):
        return build_covariance(np.zeros(size), values)[np.tril_indices(size, -1)]

    log_det = np.linalg.slogdet(build_covariance(np.zeros(size), atanh_partials)).logabsdet
    return (shape - 1) * log_det + estimate_log_jacobian(to_correlations, atanh_partials)


def compute_inverse_wishart_density(x):
    def to_entries(values):
        return build_covariance(values[:2], values[2:])[np.tril_indices(2)]

    prior = stats.invwishart(4, [[2, 0.3], [0.3, 0.5]])
    return prior.logpdf(build_covariance(x[:2], x[2:3])) + estimate_log_jacobian(to_entries, x[:3])


def compute_logit_beta_density(logit):
    share = special.expit(logit)
    return stats.beta(2, 5).logpdf(share) + np.log(share * (1 - share))


def compute_line_prior_density(x):
    """Return the density of two log SDs and the atanh of their correlation."""
    sds = compute_log_sd_density(HALF_NORMAL, x[0]) + compute_log_sd_density(EXPONENTIAL, x[1])
    return sds + compute_lkj_density(x[2:3], 3)


def compute_huang_wand_density(x):
    """Integrate an inverse Wishart over the inverse-gamma priors of its three diagonal scales."""

    def to_covariance(values):
        A = np.eye(3)
        A[np.tril_indices(3, -1)] = values[3:]
        factor = INITIAL_CHOLESKY @ (A * np.exp(values[:3]))
        return factor @ factor.T

    df, mixing, V = 3, stats.invgamma(0.5, scale=1 / 2**2), to_covariance(x[:6])
    total = stats.invwishart(df + 2, 2 * df * np.eye(3)).logpdf(V)
    for precision in np.diag(np.linalg.inv(V)):

        def compute_integrand(a, precision=precision):
            """Return the prior of `a`, times the inverse Wishart's ratio to its value at a = 1."""
            return mixing.pdf(a) * a ** (-(df + 2) / 2) * np.exp(-df * precision * (1 / a - 1))

        total += np.log(integrate.quad(compute_integrand, 0, np.inf, epsabs=0)[0])
    return total + estimate_log_jacobian(lambda v: to_covariance(v)[np.tril_indices(3)], x[:6])


def compute_effect_density(x, log_spreads):
    covariance, effects = build_covariance(x[6:8], x[8:9]), x[:6].reshape(2, 3).T
    return sum(
        stats.multivariate_normal(cov=covariance * np.exp(2 * log_spread)).logpdf(effect)
        for effect, log_spread in zip(effects, log_spreads, strict=True)
    )


def compute_two_subject_density(x, first_covariance, second_covariance):
    first, second = (
        stats.multivariate_normal(cov=V) for V in (first_covariance, second_covariance)
    )
    return first.logpdf(x[:3]) + second.logpdf(x[3:5])


def compute_ar1_density(x):
    lags = (abs(np.subtract.outer(times, times)) for times in ([0, 1, 3.5], [0, 0.5]))
    return compute_two_subject_density(x, *(special.expit(x[5]) ** lag for lag in lags))


def compute_unstructured_density(x):
    V = build_covariance(x[5:8], x[8:11])
    return compute_two_subject_density(x, V, V[::2, ::2])


# For each generated quantity of functions.stan, its log density at the point x.
EXPECTED = {
    "half_t": lambda x: compute_log_sd_density(stats.t(3, 0, 2), x[0]),
    "half_normal": lambda x: compute_log_sd_density(HALF_NORMAL, x[0]),
    "exponential": lambda x: compute_log_sd_density(EXPONENTIAL, x[0]),
    "lognormal": lambda x: compute_log_sd_density(stats.lognorm(0.8, 0, np.exp(0.3)), x[0]),
    "gamma_precision": lambda x: compute_log_sd_density(stats.gamma(2, 0, 1 / 0.5), -2 * x[0]),
    "positive_sd": lambda x: HALF_NORMAL.logpdf(np.exp(x[0])),
    "lkj2": lambda x: compute_lkj_density(x[:1], 3),
    "lkj3": lambda x: compute_lkj_density(x[:3], 2),
    "inverse_wishart": compute_inverse_wishart_density,
    "logit_beta": lambda x: compute_logit_beta_density(x[0]),
    "gamma": lambda x: stats.gamma(2, 0, 1 / 0.1).logpdf(np.exp(x[0])),
    "subjects": lambda x: compute_line_prior_density(x) + stats.norm(0, 0.5).logpdf(x[3:6]).sum(),
    "clusters": lambda x: compute_line_prior_density(x) + compute_logit_beta_density(x[3]),
    "separate_sigmas": lambda x: (
        compute_log_sd_density(HALF_NORMAL, x[1]) + compute_log_sd_density(EXPONENTIAL, x[2])
    ),
    "pooled_sigmas": lambda x: (
        compute_log_sd_density(HALF_NORMAL, x[:3].mean())
        + stats.norm(x[:3].mean(), 0.4).logpdf(x[:3]).sum()
    ),
    "visit_covariance": compute_huang_wand_density,
    "kernel": lambda x: stats.norm(x[6:8, None]).logpdf(x[:6].reshape(2, 3)).sum(),
    "bends": lambda x: (
        stats.norm(0, np.exp(x[8])).logpdf(x[6:8]).sum()
        + stats.norm(x[6:8, None], np.exp(x[9])).logpdf(x[:6].reshape(2, 3)).sum()
    ),
    "linear_effects": lambda x: compute_effect_density(x, x[9:]),
    "sigmoid_effects": lambda x: compute_effect_density(x, np.zeros(3)),
    "normal": lambda x: stats.norm.logpdf(x[:5]).sum(),
    "student": lambda x: stats.t(2 + np.exp(x[5])).logpdf(x[:5]).sum(),
    "ar1": compute_ar1_density,
    "unstructured": compute_unstructured_density,
    "dropouts": lambda x: stats.bernoulli(special.expit(x[:3])).logpmf([0, 1, 0]).sum(),
}


@pytest.fixture(scope="module")
def generated():
    """A table of the generated quantities of functions.stan, with a row for each of POINTS."""
    executable, columns = ensure_executable(PROGRAM_PATH), [f"x.{i}" for i in range(1, 13)]

    def evaluate(workspace):
        evaluator = DensityEvaluator(executable, workspace, 1)
        return evaluator.generate_quantities(columns, POINTS, 1, 1, "")

    return run_sampler(evaluate, {"initial_cholesky": INITIAL_CHOLESKY})


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPECTED)
def test_function_equals_its_log_density_up_to_a_constant(name, generated):
    expected = np.array([EXPECTED[name](x) for x in POINTS])
    assert np.ptp(expected) > 0.1
    assert np.ptp(generated[name].to_numpy() - expected) < 1e-6


def test_every_prior_and_likelihood_is_evaluated():
    sources = "".join(path.read_text() for path in STAN_DIRECTORY.glob("functions/*.stan"))
    names = re.findall(r"^real (\w+_(?:prior|kernel|lpdf))\(", sources, re.MULTILINE)
    program = PROGRAM_PATH.read_text()
    assert len(names) > 15
    assert [name for name in names if f"{name}(" not in program] == []
    assert re.findall(r"^  real (\w+)", program, re.MULTILINE) == list(EXPECTED)
