"""Each subject's residuals, projected onto the orthogonal complement of its effects.

The projection removes whatever the subject's effects could explain, so the result has a known
null distribution. Arrays are [subject, visit], and each subject's row is treated as one vector.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ratscli.common.arrays import Floats
from ratscli.model.block import Block
from ratscli.posterior.subjects import compute_mean_draw
from ratscli.sampling.posterior import Posterior

MAX_BLOCK_ROW_COUNT = 50_000
# The fraction of a vector's squared norm that must remain after projection for it to count as
# linearly independent.
MIN_INDEPENDENT_FRACTION = 1e-16
MIN_VARIANCE_FRACTION = 1e-6  # one minus the leverage, below which a residual cannot vary


def sum_row_products(u: Floats, v: Floats) -> Floats:
    """Return [subject]: the inner product of each row of `u` with the same row of `v`."""
    return np.einsum("nt,nt->n", u, v)


def project_out(values: Floats, basis: list[Floats]) -> Floats:
    """Return each row of `values` minus its projection on that row's orthonormal `basis`."""
    for direction in basis:
        values = values - sum_row_products(direction, values)[:, None] * direction
    return values


def extend_orthonormal_basis(vectors: list[Floats], initial_basis: list[Floats]) -> list[Floats]:
    """Extend the orthonormal `initial_basis` by `vectors`, with Gram-Schmidt in each row.

    In a row where a vector is linearly dependent on the earlier ones, its direction is zero.
    """
    basis = [*initial_basis]
    for vector in vectors:
        remainder = project_out(vector, basis)
        squared_norm = sum_row_products(remainder, remainder)
        is_independent = squared_norm > MIN_INDEPENDENT_FRACTION * sum_row_products(vector, vector)
        scale = is_independent / np.sqrt(np.where(is_independent, squared_norm, 1))
        basis.append(remainder * scale[:, None])
    return basis


@dataclass(frozen=True)
class ProjectedResiduals:
    """The residuals of one block of subjects. They are zero for a subject with censored values."""

    block: Block
    effect_basis: list[Floats]  # an orthonormal basis of the directions of each subject's effects
    unprojected: Floats  # the residuals before projection, on the standardized scale
    projected: Floats  # the residuals after projection, in residual SDs
    sd: Floats  # the residual SD
    level: Floats  # the subject's fitted curve: the response minus the residual after projection

    @cached_property
    def size_table(self) -> pd.DataFrame:
        """The study "row", absolute studentized "size" and fitted "level" of each residual.

        Residuals that the projection forces to zero are left out.
        """
        variance_fraction = np.asarray(1 - sum(direction**2 for direction in self.effect_basis))
        is_free = (variance_fraction > MIN_VARIANCE_FRACTION) & (self.projected != 0)
        columns = {
            "row": self.block.rows[is_free],
            "size": abs(self.projected[is_free]) / np.sqrt(variance_fraction[is_free]),
            "level": self.level[is_free],
        }
        return pd.DataFrame(columns, copy=False)


def iter_projected_residuals(posterior: Posterior) -> Iterator[ProjectedResiduals]:
    """Yield the projected residuals of each block of subjects, at the posterior mean.

    Subjects with no more visits than main effects have no residuals left, and are skipped.
    """
    model, mean_draw = posterior.model, compute_mean_draw(posterior)
    if model.curve.is_linear:  # the projection removes any effects, so their values do not matter
        effects = np.zeros((len(posterior.study.subjects), model.subjects.size))
    else:
        effects = mean_draw["effect"][0]
    main_effect_count = len(model.subjects.sd_names)
    for block in posterior.design.iter_blocks(MAX_BLOCK_ROW_COUNT):
        visit_count = block.time.shape[1]
        if visit_count <= main_effect_count:
            continue
        beta = model.get_coefficients(mean_draw, block.group)
        block_effects = effects[block.subjects, None]
        y, curve = block.y[..., 0], model.compute_mean(beta, block_effects, block.matrices)
        sd = model.compute_residual_sd(mean_draw, block.group, curve[..., None])[..., 0]
        jacobian = model.compute_effect_jacobian(beta, block_effects, block.matrices)
        # The higher-order effects of a smooth curve are small, and projecting out all of them
        # could leave no degrees of freedom.
        direction_count = max(main_effect_count, visit_count - 3)
        basis = extend_orthonormal_basis([*np.moveaxis(jacobian, -1, 0)[:direction_count] / sd], [])
        residuals = (y - curve) * ~block.is_censored.any(1, keepdims=True)
        projected = project_out(residuals / sd, basis)
        yield ProjectedResiduals(block, basis, residuals, projected, sd, y - sd * projected)
