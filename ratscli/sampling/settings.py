"""The input settings and the output that both samplers share."""

from dataclasses import dataclass

from ratscli.common.arrays import Floats

NUTS, METROPOLIS = "nuts", "metropolis"


@dataclass(frozen=True)
class SamplerSettings:
    """The settings of one sampler run. Metropolis ignores those marked NUTS."""

    chains: int = 4
    draws: int = 1000  # retained draws per chain
    warmup: int = 500  # NUTS: warmup iterations per chain
    seed: int = 1
    adapt_delta: float = 0.8  # NUTS: the target acceptance probability
    max_depth: int = 10  # NUTS: the maximum tree depth
    use_dense_metric: bool = True  # NUTS: a dense mass matrix, or else a diagonal one
    start_radius: float = 2  # NUTS: unconstrained initial values are uniform within this of zero
    method: str = NUTS
    proposal_multiplier: int = 1  # Metropolis: a factor on the number of proposals


@dataclass(frozen=True)
class SamplerOutput:
    """The draws of one sampler run. The first axis of each array concatenates the chains."""

    variables: dict[str, Floats]  # by Stan variable name
    sampler_stats: dict[str, Floats]  # per-draw sampler statistics, such as lp__ and divergent__
    cmdstan_version: str
