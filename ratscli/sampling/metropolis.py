"""Independence Metropolis, for Stan programs with few parameters. See docs/algebra.md.

It is exact, like NUTS, and needs one density evaluation per draw where NUTS needs a dozen
gradients. A point's weight is its target density divided by its proposal density. A proposal's
efficiency is the effective sample size of the weights divided by the number of points.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ratscli.backends.metropolis_coordinates import LatentProposal, MetropolisCoordinates
from ratscli.common.arrays import Bools, Floats, Ints
from ratscli.sampling.density import DensityEvaluator, parse_stan_variables
from ratscli.sampling.proposal import Copula, Proposal, compute_effective_size
from ratscli.sampling.settings import SamplerOutput, SamplerSettings

MIN_PROPOSAL_COUNT = 200  # points in a run, needed to estimate the tail of their weights
MAX_LATENT_VALUE_COUNT = 100_000_000  # points times latent parameters; they take 4 GB

# Beyond either limit on repeated draws, the tail effective sample size nears its minimum.
MAX_REPEAT_COUNT = 12  # repeats of one point, in REFERENCE_DRAW_COUNT draws
REFERENCE_DRAW_COUNT = 2400
MAX_MEAN_TAIL_REPEAT_COUNT = 4  # mean repeats of the draws in either tail of any coordinate
TAIL_PROBABILITY = 0.025
EXTENSION_RATIO = 0.5  # of the length of each later segment of the chains to that of the first
MAX_EXTENSIBLE_REPEAT_RATIO = 2  # of repeats to those limits; above it, the chains start again

TARGET_EFFICIENCY = 0.65  # above which adaptation stops
MIN_EFFICIENCY_GAIN = 1.3  # the ratio between successive rounds, below which adaptation stops
MAX_DENSITY_RATIO = 100  # of posterior to proposal, above which a point counts as uncovered
MAX_UNCOVERED_MASS = 0.005  # the posterior probability of the uncovered points


@dataclass(frozen=True)
class AdaptationLimits:
    """The limits beyond which sampling stops adapting the proposal."""

    max_segment_count: int  # segments of the chains, between which the proposal is refitted
    max_round_count: int  # rounds of adaptation before the first segment
    min_efficiency: float  # below which the caller falls back to NUTS


DEFAULT_LIMITS = AdaptationLimits(max_segment_count=5, max_round_count=8, min_efficiency=0.08)
# Adaptation cannot improve an inaccurate fixed proposal of latent parameters, so it stops sooner.
LATENT_LIMITS = AdaptationLimits(max_segment_count=3, max_round_count=4, min_efficiency=0.2)


@dataclass(frozen=True)
class Target:
    """A Stan program's posterior density in the coordinates of the proposal.

    The coordinate of a parameter whose mass may concentrate at zero is a square root, which is
    nearly symmetric: sqrt(|x|) for a folded parameter x, and sqrt(SD) for a log SD. Other
    parameters are their own coordinates. Points and parameters are [point, column].
    """

    evaluator: DensityEvaluator
    columns: list[str]  # the Stan CSV names of the parameters whose proposal is fitted
    is_folded: Bools  # [column]: whether the parameter's sign does not matter
    is_log_sd: Bools  # [column]
    latent_proposal: LatentProposal  # the fixed proposal of the remaining parameters
    latent_columns: list[str]

    def to_points(self, parameters: Floats) -> Floats:
        """Convert Stan's `parameters` to the coordinates of the proposal."""
        points = np.where(self.is_folded, np.sqrt(abs(parameters)), parameters)
        return np.exp(points / 2, out=points, where=self.is_log_sd)

    def to_parameters(self, points: Floats) -> Floats:
        """Convert `points` in the coordinates of the proposal to Stan's parameters."""
        parameters = np.where(self.is_folded | self.is_log_sd, points**2, points)
        return np.log(parameters, out=parameters, where=self.is_log_sd)

    def evaluate(
        self, points: Floats, rng: np.random.Generator, shard_count: int, seed: int, label: str
    ) -> tuple[Floats, pd.DataFrame]:
        """Return the log density at `points`, minus the log proposal density of latent parameters.

        The latent parameters are drawn with `rng`. The value is -inf outside the support. Also
        return a table of each point's parameters and generated quantities. Stan runs with `seed`
        in `shard_count` processes, under a progress bar named `label`.
        """
        latent_values, latent_log_density = self.latent_proposal.draw(len(points), rng)
        parameters = self.to_parameters(points)
        table = self.evaluator.generate_quantities(
            self.columns + self.latent_columns,
            np.hstack([parameters, latent_values]),
            shard_count,
            seed,
            label,
        )
        table.columns = table.columns.str.replace("_copy", "")
        table[self.columns] = parameters
        log_jacobian = np.log(abs(points)) @ (1.0 * self.is_folded - self.is_log_sd)
        log_target = table["log_density"].to_numpy() - latent_log_density + log_jacobian
        square_roots = points[:, self.is_folded | self.is_log_sd]
        is_in_support = (square_roots > 0).all(1) & np.isfinite(log_target)
        return np.where(is_in_support, log_target, -np.inf), table


def _get_variable_name(column: str) -> str:
    """Return the Stan variable of a CSV `column`, such as "beta" for "beta.1.2"."""
    return column.split(".", maxsplit=1)[0]


def _initialize_with_pathfinder(
    evaluator: DensityEvaluator, coordinates: MetropolisCoordinates, seed: int
) -> tuple[Target, Proposal]:
    """Return the target, and an initial proposal with one component for each Pathfinder path."""
    paths = evaluator.run_pathfinder(coordinates.path_count, seed)
    latent_names = set(coordinates.latent.names)
    fitted_names = set(coordinates.names) - latent_names
    columns = [column for column in paths[0] if _get_variable_name(column) in fitted_names]
    names = [_get_variable_name(column) for column in columns]
    target = Target(
        evaluator,
        columns,
        is_folded=np.isin(names, coordinates.folded),
        is_log_sd=np.isin(names, coordinates.logs),
        latent_proposal=coordinates.latent,
        latent_columns=[
            column for column in paths[0] if _get_variable_name(column) in latent_names
        ],
    )
    # A parameter whose sign changes with a folded one is read from its sign-corrected variable.
    source_columns = [
        column.replace(name, coordinates.unfolded.get(name, name))
        for column, name in zip(columns, names, strict=True)
    ]
    path_points = [target.to_points(path[source_columns].to_numpy()) for path in paths]
    components = [Copula.fit(points, np.zeros(len(points))) for points in path_points]
    return target, Proposal(components, np.full(len(components), 1 / len(components)))


class ProposedPoints(NamedTuple):
    """Points drawn from a proposal and evaluated by Stan."""

    points: Floats  # [point, coordinate]
    log_weights: Floats  # [point]; -inf outside the target's support
    table: pd.DataFrame  # each point's parameters and generated quantities


def _pool_densities(history: list[tuple[Proposal, int]], points: Floats) -> Floats:
    """Return at `points` the log of the sum of each proposal's density times its count."""
    terms = [proposal.compute_log_density(points) + np.log(count) for proposal, count in history]
    return np.asarray(np.logaddexp.reduce(terms))


class Adaptation:
    """Adaptive multiple importance sampling: each proposal is fitted to all points so far."""

    def __init__(self, target: Target, proposal: Proposal, rng: np.random.Generator) -> None:
        self.target, self.proposal, self.rng = target, proposal, rng
        self.limits = DEFAULT_LIMITS if target.latent_proposal.is_accurate else LATENT_LIMITS
        self.points = np.zeros((0, len(target.columns)))  # all so far within the target's support
        self.log_target = np.zeros(0)  # at each of those
        self.history: list[tuple[Proposal, int]] = []  # each proposal used, and its point count
        # At each point, the log of the sum of those proposals' densities times their point counts
        self.log_pooled_density = np.zeros(0)

    def propose(self, point_count: int, shard_count: int, seed: int, label: str) -> ProposedPoints:
        """Draw and evaluate `point_count` points of the current proposal, and record them.

        Stan runs with `seed` in `shard_count` processes, under a progress bar named `label`.
        """
        points = self.proposal.draw(point_count, self.rng)
        with ThreadPoolExecutor(1) as pool:  # concurrently with Stan
            log_proposal = pool.submit(self.proposal.compute_log_density, points)
            log_target, table = self.target.evaluate(points, self.rng, shard_count, seed, label)
        is_in_support = np.isfinite(log_target)
        self.history.append((self.proposal, point_count))
        self.log_pooled_density = np.append(
            np.logaddexp(self.log_pooled_density, _pool_densities(self.history[-1:], self.points)),
            _pool_densities(self.history, points[is_in_support]),
        )
        self.points = np.vstack([self.points, points[is_in_support]])
        self.log_target = np.append(self.log_target, log_target[is_in_support])
        return ProposedPoints(points, log_target - log_proposal.result(), table)

    def refit_proposal(self) -> bool:
        """Fit a new proposal to all recorded points, weighted against the pooled past proposals.

        Return whether it covers all but MAX_UNCOVERED_MASS of the posterior mass at those points,
        which include the mode of every Pathfinder path.
        """
        log_weights = self.log_target - self.log_pooled_density
        log_normalizer = np.logaddexp.reduce(log_weights)
        self.proposal = Proposal.fit(self.points, self.log_target, log_weights)
        log_posterior = self.log_target - log_normalizer
        log_ratio = log_posterior - self.proposal.compute_log_density(self.points)
        is_uncovered = log_ratio > np.log(MAX_DENSITY_RATIO)
        return bool(np.exp(log_weights[is_uncovered] - log_normalizer).sum() < MAX_UNCOVERED_MASS)

    def adapt_proposal(self, points_per_round: int) -> float:
        """Alternately propose points and refit, until the efficiency is high or stops rising.

        Return the efficiency in the last round, or 0 if the proposal does not cover the posterior.
        """
        previous_efficiency = 0.0
        for _ in range(self.limits.max_round_count):
            log_weights = self.propose(
                points_per_round, shard_count=2, seed=0, label="Fitting a proposal"
            ).log_weights
            if not np.isfinite(log_weights).any():
                return 0
            efficiency = compute_effective_size(log_weights) / points_per_round
            is_covered = self.refit_proposal()
            has_stalled = len(self.history) > 2 and (
                self.limits.min_efficiency < efficiency < MIN_EFFICIENCY_GAIN * previous_efficiency
            )
            if is_covered and (has_stalled or efficiency > TARGET_EFFICIENCY):
                break
            previous_efficiency = efficiency
        return efficiency if is_covered else 0


def _run_chain(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """Return the index of the chain's current point after each point is proposed in turn.

    A point is accepted with probability min(1, its weight / the current point's). The initial
    point is drawn with probability proportional to its weight, by the Gumbel-max method.
    """
    state = int((log_weights + rng.gumbel(size=len(log_weights))).argmax())
    # Adding an exponential variate subtracts the log of a uniform one.
    thresholds = log_weights + rng.exponential(size=len(log_weights))
    log_weight_list = log_weights.tolist()  # faster to index than an array
    states = []
    for candidate, threshold in enumerate(thresholds.tolist()):
        if threshold > log_weight_list[state]:
            state = candidate
        states.append(state)
    return np.array(states)


class Chains:
    """Metropolis chains made of segments. Each has one fixed proposal and its own initial point."""

    def __init__(self, chain_count: int) -> None:
        self.segments: list[ProposedPoints] = []
        self.states: Ints = np.zeros((chain_count, 0), int)  # indices into all segments' points

    def append_segment(self, segment: ProposedPoints, rng: np.random.Generator) -> None:
        """Append to each chain a run over an equal slice of the points of `segment`."""
        weights_by_chain = segment.log_weights.reshape(len(self.states), -1)
        states = [
            self.states.size + chain_index * len(log_weights) + _run_chain(log_weights, rng)
            for chain_index, log_weights in enumerate(weights_by_chain)
        ]
        self.segments.append(segment)
        self.states = np.hstack([self.states, states])

    def thin_states(self, draws_per_chain: int) -> Ints:
        """Return `draws_per_chain` evenly spaced states of each chain in turn."""
        steps = np.arange(1, draws_per_chain + 1) * self.states.shape[1] // draws_per_chain - 1
        return self.states[:, steps].ravel()

    def compute_repeat_ratio(self, draws_per_chain: int) -> float:
        """Return how often points repeat among the thinned draws, as a ratio to the limits."""
        states = self.thin_states(draws_per_chain)
        repeat_counts = np.bincount(states)[states]
        points = np.vstack([segment.points for segment in self.segments])[states]
        counts_by_rank = repeat_counts[points.argsort(0)]  # [rank, coordinate]
        tail_size = math.ceil(TAIL_PROBABILITY * len(states))
        tail_means = np.r_[counts_by_rank[:tail_size].mean(0), counts_by_rank[-tail_size:].mean(0)]
        repeat_limit = MAX_REPEAT_COUNT * max(1, len(states) / REFERENCE_DRAW_COUNT) ** 0.5
        return max(
            repeat_counts.max() / repeat_limit, tail_means.max() / MAX_MEAN_TAIL_REPEAT_COUNT
        )

    def collect_draws(self, draws_per_chain: int) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Return the Stan variables and the sampler's statistics of the thinned chains."""
        states = self.thin_states(draws_per_chain)
        table = pd.concat([segment.table for segment in self.segments])
        variables = parse_stan_variables(table.iloc[states])
        acceptance_rates = (np.diff(self.states) != 0).mean(1)  # of each chain
        return variables, {
            "lp__": variables["log_density"],
            "accept_stat__": np.repeat(acceptance_rates, draws_per_chain),
            "divergent__": np.zeros(len(states)),
        }


def _run_chains(
    adaptation: Adaptation, chain_length: float, settings: SamplerSettings
) -> Chains | None:
    """Run chains of `chain_length` proposals, and add segments while their draws repeat too often.

    The proposal is refitted before each segment, so that it covers the points that repeated. Above
    MAX_EXTENSIBLE_REPEAT_RATIO, the earlier segments are discarded. The chains may still repeat
    when a limit on segments or memory is reached. Return None if the first segment exceeds the
    limit on memory, or if a refitted proposal does not cover the posterior.
    """
    chains, repeat_ratio, rng = Chains(settings.chains), 0.0, adaptation.rng
    for _ in range(adaptation.limits.max_segment_count):
        if chains.segments and not adaptation.refit_proposal():
            return None
        if repeat_ratio > MAX_EXTENSIBLE_REPEAT_RATIO:
            chains = Chains(settings.chains)
        segment_length = math.ceil(chain_length * (EXTENSION_RATIO if chains.segments else 1))
        point_count = settings.chains * segment_length
        latent_count = (chains.states.size + point_count) * len(adaptation.target.latent_columns)
        if latent_count > MAX_LATENT_VALUE_COUNT:
            return chains if chains.segments else None
        segment = adaptation.propose(
            point_count, settings.chains, int(rng.integers(2**31)), "Sampling"
        )
        chains.append_segment(segment, rng)
        if (repeat_ratio := chains.compute_repeat_ratio(settings.draws)) <= 1:
            break
    return chains


def run_metropolis(
    evaluator: DensityEvaluator, coordinates: MetropolisCoordinates, settings: SamplerSettings
) -> tuple[SamplerOutput, Floats] | None:
    """Sample the Stan program of `evaluator`, whose parameters `coordinates` describes.

    Return the draws, and the finite log weights of all points proposed to the chains. Return None,
    for the caller to use NUTS, if no proposal is efficient enough, or if the latent parameters
    would take too much memory. Raise RuntimeError or ValueError if Stan fails.
    """
    rng = np.random.default_rng(settings.seed)
    target, initial_proposal = _initialize_with_pathfinder(evaluator, coordinates, settings.seed)
    adaptation = Adaptation(target, initial_proposal, rng)
    efficiency = adaptation.adapt_proposal(settings.proposal_multiplier * coordinates.round_points)
    if efficiency < adaptation.limits.min_efficiency:
        return None
    points_per_draw = max(1, settings.proposal_multiplier * coordinates.thinning / efficiency)
    chain_length = max(points_per_draw * settings.draws, MIN_PROPOSAL_COUNT / settings.chains)
    if not (chains := _run_chains(adaptation, chain_length, settings)):
        return None
    output = SamplerOutput(*chains.collect_draws(settings.draws), evaluator.read_cmdstan_version())
    log_weights = np.concatenate([segment.log_weights for segment in chains.segments])
    return output, log_weights[np.isfinite(log_weights)]
