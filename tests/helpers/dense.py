"""Reference implementations of the models of docs/models.md, as dense formulas in the user's units.

They take the priors' arguments and the parameter values from the package, and none of its algebra.
Log densities may omit additive constants.
"""

import numpy as np
from scipy import linalg, special, stats
from scipy.interpolate import CubicSpline

from tests.helpers.studies import compute_sigmoid

SIGMOID_PARAMETERS = ("asymptote", "rate", "inflection")


def compute_log_sd_density(prior, sd):
    """Return the log density of log(`sd`), summed over its elements, under `prior`."""
    first, last = prior.args[0], prior.args[-1]
    if prior.family == "gamma_precision":
        return np.sum(stats.gamma(first, scale=1 / last).logpdf(sd**-2.0) - 2 * np.log(sd))
    distribution = {
        "half_t": lambda: stats.t(first, scale=last),
        "half_normal": lambda: stats.norm(0, first),
        "exponential": lambda: stats.expon(scale=1 / first),
        "lognormal": lambda: stats.lognorm(last, scale=np.exp(first)),
    }[prior.family]()
    return np.sum(distribution.logpdf(sd) + np.log(sd))


def estimate_log_jacobian(function, x):
    """Return the log Jacobian determinant of `function` at `x`, by central differences."""
    steps = 1e-5 * np.eye(len(x))
    jacobian = [(function(x + step) - function(x - step)) / 2e-5 for step in steps]
    return np.linalg.slogdet(jacobian).logabsdet


def compute_normal_log_density(y, mean, covariance):
    """Return the multivariate normal log density of `y`."""
    cholesky = np.linalg.cholesky(covariance)
    return stats.multivariate_normal(mean, stats.Covariance.from_cholesky(cholesky)).logpdf(y)


def to_correlations(atanh_partial):
    """Return r[1, 2], or also r[1, 3] and r[2, 3], from the atanh of their partial correlations."""
    r = np.tanh(atanh_partial)
    if len(r) > 1:
        r[2] = r[0] * r[1] + r[2] * np.sqrt((1 - r[0] ** 2) * (1 - r[1] ** 2))
    return r


def evaluate_natural_spline(knots, values, t):
    """Return [time, column]: natural cubic splines through `values`, extrapolated linearly."""
    spline = CubicSpline(knots, values, bc_type="natural")
    clipped = np.clip(t, knots[0], knots[-1])
    return spline(clipped) + spline(clipped, 1) * (t - clipped)[:, None]


def build_smooth_basis(times, t, max_columns=None):
    """Return, at `t`, the nonlinear basis functions of a smooth curve measured at `times`.

    They are the eigenvectors of the integrated squared second derivative, smoothest first.
    """
    knots = times if len(times) <= 12 else np.quantile(times, np.linspace(0, 1, 12))
    second_derivative = CubicSpline(knots, np.eye(len(knots)), bc_type="natural").derivative(2)
    nodes, weights = np.polynomial.legendre.leggauss(2)
    penalty = 0
    for start, width in zip(knots, np.diff(knots), strict=False):
        curvature = second_derivative(start + width * (nodes + 1) / 2)
        penalty = penalty + width / 2 * curvature.T * weights @ curvature
    roughness, vectors = np.linalg.eigh(penalty)
    values = (vectors * np.sign(vectors[0]) / np.sqrt(abs(roughness)))[:, 2:][:, :max_columns]
    return evaluate_natural_spline(knots, values / np.sqrt((values**2).sum(1).mean()), t)


def build_hinged_basis(knots, corner, t):
    """Return, at `t`, a hinge at `corner` and the smooth basis orthogonal to it at the `knots`."""
    hinge = np.maximum(knots - corner, 0) / (knots[-1] - corner)
    complement = linalg.null_space([np.ones_like(knots), knots, hinge])
    smooth = complement @ complement.T @ build_smooth_basis(knots, knots)
    values = np.column_stack([hinge, smooth / np.sqrt((smooth**2).sum(1).mean())])
    before, after = (
        evaluate_natural_spline(knots[side], values[side], t)
        for side in (knots <= corner, knots >= corner)
    )
    return np.where((t < corner)[:, None], before, after)


class DenseModel:
    """The model of `design` at the parameter values `draw`, for the rows of `study`.

    `study` defaults to that of `design`. Covariances are [row, row]. Where a method takes
    `variables`, they are Stan's variables for the same draw.
    """

    def __init__(self, design, draw, study=None):
        self.design, self.model, self.draw = design, design.model, draw
        self.fitted_study, self.study = design.study, study or design.study
        study, scales = self.study, design.model.scales
        self.priors, self.scales = design.model.priors.named, scales
        self.response_sd, self.t = scales.response_sd, study.time
        self.is_same_subject = study.subject[:, None] == study.subject
        self.group_sigmas = draw["sigma"] * self.response_sd
        self.sigma_index = np.minimum(study.group, len(self.group_sigmas) - 1)
        self.sigma = self.group_sigmas[self.sigma_index]
        self.y = study.response.clip(*study.limits)
        if scales.log:
            self.y = np.log(self.y)
        if scales.log and not study.log:
            geometric_mean = stats.gmean(self.fitted_study.response.clip(*study.limits))
            self.y = geometric_mean * (1 + self.y - np.log(geometric_mean))
        # The factors that convert standardized subject effects to the user's units.
        if self.model.curve.is_linear:
            self.effect_scales = np.full(len(draw["Sigma"]), self.response_sd)
            self.effect_scales[1] /= scales.time_sd
        else:
            self.effect_scales = np.array([1, 1, scales.time_sd])
        self.Sigma = draw["Sigma"] * np.outer(self.effect_scales, self.effect_scales)
        centered_time = self.t - self.model.priors.effect_time
        self.line_basis = np.column_stack([np.ones_like(self.t), centered_time])

    @property
    def draws(self):
        """The draw, with a leading draw axis of length 1."""
        return {name: value[None] for name, value in self.draw.items()}

    def build_curve_basis(self, t):
        """Return [time, column]: the nonlinear basis functions of a group's curve at `t`."""
        first, last, curve = self.scales.first_time, self.scales.last_time, self.model.curve
        if curve.shape == "quadratic":
            return (4 * (t - first) * (last - t) / (last - first) ** 2)[:, None]
        if curve.corner is not None:
            return build_hinged_basis(self.fitted_study.distinct_times, curve.corner, t)
        if curve.shape == "spline":
            knots = [first, *curve.knots, last]
            return evaluate_natural_spline(knots, np.eye(len(knots))[:, 1:-1], t)
        if curve.shape == "smooth":
            return build_smooth_basis(self.fitted_study.distinct_times, t)
        return np.zeros((len(t), 0))

    def build_covariate_columns(self):
        """Return each covariate's centered design column, paired with the name of its prior."""
        columns = []
        for name, values in self.study.covariates.items():
            fitted_values = self.fitted_study.covariates[name]
            if values.dtype == float:
                encoded = {name: values - fitted_values.mean()}
            else:
                encoded = {
                    f"{name}={level}": (values == level) - (fitted_values == level).mean()
                    for level in values.cat.categories[1:]
                }
            is_constant = (fitted_values.groupby(self.fitted_study.subject).nunique() == 1).all()
            for label, x in encoded.items():
                columns.append((x.to_numpy(), f"beta[{label}]"))
                if is_constant:  # within each subject, so it also has an effect on the slope
                    interaction = x.to_numpy() * (self.t - self.scales.mean_time)
                    columns.append((interaction, f"beta[{label}:time]"))
        return columns

    def compute_population_prior(self):
        """Return the prior mean and covariance of the group curves plus the covariate effects."""
        priors, t = self.priors, self.t
        intercept = "alpha0" if "alpha0" in priors else "mu_beta[1]"
        is_at_mean_time = (intercept == "alpha0") != self.model.curve.is_centered
        origin = self.scales.mean_time if is_at_mean_time else 0.0
        basis = self.build_curve_basis(t) - self.build_curve_basis(np.array([origin]))
        group_columns = [(np.ones_like(t), intercept), (t - origin, "mu_beta[2]")]
        if self.model.curve.corner is not None:
            group_columns.append((basis[:, 0], "bend"))
            basis = basis[:, 1:]
        elif "bend" in priors:
            group_columns += [(column, "bend") for column in basis.T]
        shared_columns = self.build_covariate_columns()

        def sum_covariances(columns):
            return sum(np.outer(x, x) * priors[name].args[1] ** 2 for x, name in columns)

        mean = sum(x * priors[name].args[0] for x, name in group_columns + shared_columns)
        is_same_group = self.study.group[:, None] == self.study.group
        covariance = is_same_group * sum_covariances(group_columns)
        covariance += sum_covariances(shared_columns)
        # The first SD is that of the curve which all groups share, the second that of each group's.
        for sd, mask in zip(self.draw.get("sigma_curve", ()), (1, is_same_group), strict=False):
            covariance += mask * (sd * self.response_sd) ** 2 * (basis @ basis.T)
        return mean, covariance

    def compute_subject_covariance(self):
        """Return the covariance that the subject effects contribute."""
        first, last = self.scales.first_time, self.scales.last_time
        Z = self.line_basis
        if self.model.subjects.shape == "quadratic":
            scaled_time = (2 * self.t - first - last) / (last - first)
            Z = np.column_stack([Z, -np.sqrt(5) * special.eval_legendre(2, scaled_time)])
        if self.model.subjects.shape == "smooth":
            smooth = build_smooth_basis(self.fitted_study.distinct_times, self.t, 3)
            Z = np.column_stack([Z, smooth])
        if "spread" in self.draw:
            Z = Z * self.draw["spread"][self.study.group, None]
        return self.is_same_subject * (Z @ self.Sigma @ Z.T)

    def get_cluster_sigmas(self):
        """Return [cluster column, effect, effect]: the covariances of the cluster effects."""
        Sigma = self.draw.get("Sigma_cluster", np.zeros((0, 2, 2)))
        scales = self.effect_scales[: Sigma.shape[1]]
        return Sigma * np.outer(scales, scales)

    def compute_cluster_covariance(self):
        """Return the covariance that the cluster effects contribute."""
        study, total = self.study, 0
        for index, Sigma in enumerate(self.get_cluster_sigmas()):
            name, recurring = self.model.clusters.names[index], self.model.clusters.recurring
            codes = study.get_cluster(name).codes[study.subject]
            correlation = (codes[:, None] == codes).astype(float)
            if name in recurring:  # a label's effects in different groups are only correlated
                label_share = self.draw["label_share"][[*recurring].index(name)]
                factors = [factor for factor in study.factors if factor.name in recurring[name]]
                levels = np.array([factor.codes[study.group] for factor in factors])
                is_same_cell = (levels[:, :, None] == levels[:, None]).all(0)
                correlation *= np.where(is_same_cell, 1, label_share)
            total = total + correlation * (self.line_basis @ Sigma @ self.line_basis.T)
        return total

    def compute_residual_covariance(self):
        """Return the covariance of the residuals, given any Student-t weights."""
        t = self.t
        structure = np.diag(1 / self.draw.get("weight", np.ones_like(t)))
        if "log_rho" in self.draw:
            lag = abs(t[:, None] - t) / self.fitted_study.median_interval
            structure = np.exp(self.draw["log_rho"] * lag)
        if "Omega" in self.draw:
            visit = np.searchsorted(self.fitted_study.schedule, t)
            structure = self.draw["Omega"][self.sigma_index[:, None], visit[:, None], visit]
        return self.is_same_subject * np.outer(self.sigma, self.sigma) * structure

    def compute_response_covariance(self):
        """Return the covariance of the responses, given the coefficients."""
        return (
            self.compute_subject_covariance()
            + self.compute_cluster_covariance()
            + self.compute_residual_covariance()
        )

    def compute_subject_log_prior(self, variables):
        """Return the log prior of the subjects' and residuals' SDs and correlations.

        The density is that of the log SDs and of the atanh of the partial correlations.
        """
        priors, sds = self.priors, np.sqrt(np.diag(self.Sigma))
        r = self.Sigma / np.outer(sds, sds)
        total = sum(
            compute_log_sd_density(priors[name], sd)
            for name, sd in zip(self.model.subjects.sd_names, sds, strict=False)
            if name in priors
        )
        if "Sigma" in priors:
            df, *scale = priors["Sigma"].args
            log_jacobian = 3 * np.log(sds).sum() + np.log1p(-(r[0, 1] ** 2))
            total += stats.invwishart(df, np.diag(scale)).logpdf(self.Sigma) + log_jacobian
        if "r" in priors:
            atanh_r = variables["atanh_r"]
            last_correlation = r[1, 2] if len(atanh_r) > 1 else r[0, 1]
            assert np.allclose(to_correlations(atanh_r)[-1], last_correlation, atol=1e-6)
            total += (priors["r"].args[0] - 1) * np.linalg.slogdet(r).logabsdet
            total += estimate_log_jacobian(to_correlations, atanh_r)
        if "spread" in self.draw:
            log_spread = np.log(self.draw["spread"])
            total += stats.norm(0, priors["spread"].args[1]).logpdf(log_spread).sum()
        if "noise" not in priors:
            return total + compute_log_sd_density(priors["sigma"], self.group_sigmas)
        pooled_sigma = stats.gmean(self.group_sigmas)
        log_ratios = np.log(self.group_sigmas / pooled_sigma)
        total += stats.norm(*priors["noise"].args).logpdf(log_ratios).sum()
        return total + compute_log_sd_density(priors["sigma"], pooled_sigma)

    def compute_unstructured_log_prior(self, variables):
        """Return the log prior of an unstructured covariance of the visits, in Stan's coordinates.

        It is Huang and Wand's mixture of inverse Wisharts, with each scale integrated numerically.
        """
        df, scale = self.priors["sd"].args
        cholesky = variables["visit_cholesky"] * self.response_sd
        V, visit_count = cholesky @ cholesky.T, len(cholesky)
        grid = np.exp(np.linspace(-25, 15, 4000))
        total = -(df + 2 * visit_count) / 2 * np.linalg.slogdet(V).logabsdet
        for precision in np.diag(np.linalg.inv(V)):
            log_wishart = -(df + visit_count - 1) / 2 * np.log(grid) - df * precision / grid
            log_mixing = stats.invgamma(0.5, scale=scale**-2).logpdf(grid) + np.log(grid)
            total += special.logsumexp(log_wishart + log_mixing)

        def to_covariance(x):
            """Omit Stan's fixed initial Cholesky factor, whose Jacobian is constant."""
            A = np.eye(visit_count)
            A[np.tril_indices(visit_count, -1)] = x[visit_count:]
            A *= np.exp(x[:visit_count])
            return (A @ A.T)[np.tril_indices(visit_count)]

        coordinates = np.append(variables["log_diagonal"], variables["below_diagonal"])
        total += stats.norm.logpdf(variables["log_sigma"]).sum()
        return total + estimate_log_jacobian(to_covariance, coordinates)

    def compute_optional_terms_log_prior(self):
        """Return the log prior of clusters, smooth curves, AR(1), proportional noise and tails."""
        priors, draw, is_linear, total = self.priors, self.draw, self.model.curve.is_linear, 0
        time_shift = self.scales.mean_time - self.model.priors.effect_time
        to_mean_time = np.array([[1, time_shift], [0, 1]])
        for Sigma in self.get_cluster_sigmas():
            if is_linear:
                Sigma = to_mean_time @ Sigma @ to_mean_time.T
            sds = np.sqrt(np.diag(Sigma))
            for number, sd in enumerate(sds, 1):
                total += compute_log_sd_density(priors[f"sigma_cluster[{number}]"], sd)
            if is_linear:
                total += priors["r_cluster"].args[0] * np.log1p(-((Sigma[0, 1] / sds.prod()) ** 2))
        curve_sd_names = "sigma_curve", "sigma_curve_group"
        for name, sd in zip(curve_sd_names, draw.get("sigma_curve", ()), strict=False):
            total += compute_log_sd_density(priors[name], sd * self.response_sd)
        proportions = [("label_share", share) for share in draw.get("label_share", ())]
        if "size_share" in priors:
            proportions.append(("size_share", draw["size_share"]))
        if "rho" in priors:
            proportions.append(("rho", np.exp(draw["log_rho"])))
        for name, p in proportions:  # sampled as logits
            total += stats.beta(*priors[name].args).logpdf(p) + np.log(p * (1 - p))
        if "nu" in draw:
            shape, rate = priors["nu"].args
            total += stats.gamma(shape, scale=1 / rate).logpdf(draw["nu"])
        return total

    def compute_marginal_log_density(self, variables):
        """Return the joint log density, with the coefficients and all effects integrated out."""
        study, y = self.study, self.y.copy()
        total = self.compute_optional_terms_log_prior()
        if "Omega" in self.draw:
            total += self.compute_unstructured_log_prior(variables)
        else:
            total += self.compute_subject_log_prior(variables)
        is_dropout_row = np.isnan(y)
        if "unseen" in self.draw:
            imputed = self.scales.level + self.response_sd * self.draw["unseen"]
            y[study.is_censored | is_dropout_row] = imputed
            assert (study.censored_side * (y - self.y) >= 0)[study.is_censored].all()
        if self.model.dropout:
            intercept = self.draw["dropout_intercept"]
            log_odds = intercept + self.model.dropout.effect * (y - np.nanmean(self.y))
            is_follow_up = np.diff(study.subject, prepend=-1) == 0
            dropout = stats.bernoulli(special.expit(log_odds))
            total += dropout.logpmf(is_dropout_row)[is_follow_up].sum()
            total += stats.norm(*self.priors["dropout_intercept"].args).logpdf(intercept)
        mean, covariance = self.compute_population_prior()
        if self.model.randomization:
            covariance, log_weight = self.condition_on_shared_baseline(covariance)
            total += log_weight
        return total + compute_normal_log_density(
            y, mean, covariance + self.compute_response_covariance()
        )

    def condition_on_shared_baseline(self, covariance):
        """Return the curves' prior `covariance`, given that all groups are equal up to the start.

        Also return the log density of that event, without its power of `sigma_curve_group`.
        """
        study, start = self.study, self.model.groups.follow_up[0][0]
        indicators = np.eye(len(self.t))

        def select_row(group, time):
            return indicators[np.argmax((study.group == group) & (self.t == time))]

        C = np.array([
            select_row(group, time) - select_row(0, time)
            for group in range(1, len(study.groups))
            for time in np.unique(self.t[self.t <= start])
        ])  # fmt: skip
        other_group_count = len(study.groups) - 1
        noise = np.kron(np.eye(other_group_count) + 1, np.eye(len(C) // other_group_count))
        tolerance = self.response_sd * self.model.randomization.tolerance
        variance = C @ covariance @ C.T + tolerance**2 * noise
        log_weight = -np.linalg.slogdet(variance).logabsdet / 2
        power = len(C) - 2 * other_group_count  # each group's line satisfies two constraints
        if power > 0:
            log_weight += power * np.log(self.draw["sigma_curve"][1])
        return covariance - covariance @ C.T @ np.linalg.solve(variance, C @ covariance), log_weight

    def evaluate_sigmoid_curves(self):
        """Return each row's sigmoid, and the log prior of the coefficients and effects in it."""
        scales, study, priors, draw = self.scales, self.study, self.priors, self.draw
        log_asymptote_offset = scales.level if scales.log else np.log(scales.response_sd)
        offsets = [log_asymptote_offset, -np.log(scales.time_sd), scales.mean_time]
        group_means = draw["beta"][:, :3] * self.effect_scales + offsets
        prior_mean, prior_sd = np.array([priors[name].args for name in SIGMOID_PARAMETERS]).T
        total = stats.norm(prior_mean, prior_sd).logpdf(group_means).sum()
        effects = draw["effect"] * self.effect_scales
        parameters = group_means[study.group] + effects[study.subject]
        # The covariates' columns come last, with names such as beta[sex=M:rate].
        coefficients = draw.get("beta_covariate", ())
        for name, value in zip(self.model.column_names[::-1], coefficients[::-1], strict=False):
            label, parameter = name.removeprefix("beta[").removesuffix("]").split(":")
            column, _, level = label.partition("=")
            index = SIGMOID_PARAMETERS.index(parameter)
            x = study.covariates[column] == level if level else study.covariates[column]
            coefficient = value * self.effect_scales[index] / (1 if level else x.std())
            parameters[:, index] += coefficient * (x - x.mean())
            total += stats.norm(*priors[name].args).logpdf(coefficient)
        asymptote, rate = np.exp(parameters.T[:2])
        curve = compute_sigmoid(self.model.curve.shape, self.t, asymptote, rate, parameters[:, 2])
        if "floor" in priors:
            floor = scales.level + self.response_sd * draw["beta"][:, 3]
            total += stats.norm(*priors["floor"].args).logpdf(floor).sum()
            curve = curve + (np.exp(floor) if scales.log else floor)[study.group]
        total += self.compute_sigmoid_effects_log_prior(effects)
        return np.log(curve) if scales.log else curve, total

    def compute_sigmoid_effects_log_prior(self, effects):
        """Return the log prior of subjects and clusters; `effects` has their sum per subject."""
        total, start = 0, 0
        for level in self.model.clusters.get_levels(self.study) if self.model.clusters else ():
            stop = start + level.count
            cluster_effects = self.draw["crossed_effect"][start:stop] * self.effect_scales
            sd = np.sqrt(np.diag(level.get_covariance(self.draws)[0])) * self.effect_scales
            total += stats.norm(0, sd).logpdf(cluster_effects).sum()
            effects, start = effects - cluster_effects[level.codes], stop
        return total + stats.multivariate_normal(cov=self.Sigma).logpdf(effects).sum()

    def compute_noise_covariance(self, curve):
        """Return the covariance of the residuals, whose SD may grow with each row's `curve`."""
        share = self.draw.get("size_share", 0)
        relative_sd = np.sqrt(1 - share + share * (2 * curve / self.response_sd) ** 2)
        return self.compute_residual_covariance() * np.outer(relative_sd, relative_sd)

    def compute_sigmoid_log_density(self, variables):
        """Return the joint log density of a sigmoid model, with coefficients and effects given."""
        curve, total = self.evaluate_sigmoid_curves()
        covariance = self.compute_noise_covariance(curve)
        if "log_rho" in self.draw:
            total += compute_normal_log_density(self.y, curve, covariance)
        else:
            sd, nu = np.sqrt(np.diag(covariance)), self.draw.get("nu")
            response = stats.norm(curve, sd) if nu is None else stats.t(nu, curve, sd)
            by_side = [each(self.y) for each in (response.logcdf, response.logpdf, response.logsf)]
            total += np.choose(self.study.censored_side + 1, by_side).sum()
        total += self.compute_subject_log_prior(variables)
        return total + self.compute_optional_terms_log_prior()
