"""The nodes of a model's directed graph: their symbols, meanings, positions and children."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from ratscli.data.study import Study
from ratscli.model.curves.smooth import SmoothCurve
from ratscli.model.model import Model
from ratscli.model.terms.ar1 import AR1
from ratscli.model.terms.unstructured import Unstructured
from ratscli.reporting.wording.limits import LIMIT_NAMES, format_limits
from ratscli.reporting.wording.model_description import describe_cluster_effects
from ratscli.reporting.wording.phrases import format_response_name

# The y of the graph's rows, from the top, and the x of its columns. Outer ones clear the plates.
POPULATION_Y, SUBJECT_Y, CURVE_Y, RESPONSE_Y = 5.6, 3.9, 2.4, 1.0
LEFT_X, CENTER_X, RIGHT_X = -0.8, 3.0, 6.2
CURVE_SYMBOL, RESPONSE_SYMBOL = r"\eta_{ij}", "y_{ij}"
CENSORED_SYMBOL, DROPOUT_SYMBOL, RESIDUAL_SYMBOL = "z_{ij}", "d_{ij}", "e_j"

Role = Literal["unknown", "observed", "derived", "fixed"]


@dataclass(frozen=True)
class Node:
    symbol: str  # in TeX
    meaning: str
    x: float
    y: float
    children: tuple[str, ...] = ()  # by their symbols
    role: Role = "unknown"
    plate: str = ""  # visit, subject, or the index letter of a plate that holds only this node


def list_nodes(study: Study, model: Model) -> list[Node]:
    """Return every node of the graph of `model`, labelled with the names in `study`."""
    return [
        *_iter_curve_nodes(study, model),
        *_iter_subject_nodes(model),
        *_iter_cluster_nodes(model),
        *_iter_residual_nodes(model),
        *_iter_observation_nodes(study, model),
    ]


def _build_group_node(
    symbol: str, meaning: str, by_group: bool, x: float, y: float, *children: str
) -> Node:
    """Return a node that has the subscript g and a plate of its own if it differs `by_group`."""
    if by_group:
        return Node(f"{symbol}_g", meaning, x, y, children, plate="g")
    return Node(symbol, meaning, x, y, children)


def _iter_curve_nodes(study: Study, model: Model) -> Iterator[Node]:
    """Yield the subject's curve, with the time, the population's bend and the covariates."""
    curve, to_curve = model.curve, (CURVE_SYMBOL,)
    time = f"{study.names.time}, centred" if curve.is_centered else study.names.time
    yield Node("t_{ij}", time, CENTER_X - 1.2, CURVE_Y, to_curve, "fixed", "visit")
    if curve.is_curved:
        meaning, has_groups = f"{curve.shape} bend of the curve", model.groups.count > 1
        yield (
            bend := _build_group_node(r"\kappa", meaning, has_groups, LEFT_X, SUBJECT_Y, *to_curve)
        )
        if isinstance(curve, SmoothCurve):
            yield Node(r"\tau", "size of the curves' bends", LEFT_X, POPULATION_Y, (bend.symbol,))
    is_line = curve.is_linear and not (curve.is_curved or model.subjects.basis)
    meaning = f"the subject's {'line' if is_line else 'curve'}"
    yield Node(CURVE_SYMBOL, meaning, CENTER_X, CURVE_Y, (RESPONSE_SYMBOL,), "derived", "visit")
    if model.covariates:
        columns = ", ".join(study.covariates.columns)
        yield Node("x_{ij}", columns, CENTER_X + 1.2, CURVE_Y - 0.45, to_curve, "fixed", "visit")
        yield Node(r"\beta", "effects of covariates", RIGHT_X, CURVE_Y + 0.3, to_curve)


def _iter_subject_nodes(model: Model) -> Iterator[Node]:
    """Yield a subject's effects, with their population means and their covariance or SDs."""
    subjects, has_groups = model.subjects, model.groups.count > 1
    effects = {"a_j": "intercept", "b_j": "slope"}
    if not model.curve.is_linear:
        effects = {"A_j": "asymptote", "k_j": "rate constant", "m_j": "time of inflection"}
    yield _build_group_node(
        r"\mu", "population means", has_groups, CENTER_X - 1.6, POPULATION_Y, *effects
    )
    if subjects.basis:  # the bend has a mean of zero, so it is no child of the means
        effects["w_j"] = "bend"
    if subjects.is_correlated:
        meaning = "covariance between subjects"
        yield _build_group_node(
            r"\Sigma", meaning, subjects.by_group, CENTER_X + 1, POPULATION_Y, *effects
        )
    plate = "g" if subjects.by_group else ""
    for index, (symbol, meaning) in enumerate(effects.items()):
        if not subjects.is_correlated:
            sd_symbol, x = rf"\sigma_{{{symbol[0]}{plate}}}", CENTER_X - 0.4 + 1.2 * index
            yield Node(sd_symbol, f"SD of {meaning}s", x, POPULATION_Y, (symbol,), plate=plate)
        x = CENTER_X + 1.2 * (index - (len(effects) - 1) / 2)
        yield Node(symbol, f"a subject's {meaning}", x, SUBJECT_Y, (CURVE_SYMBOL,), plate="subject")


def _iter_cluster_nodes(model: Model) -> Iterator[Node]:
    """Yield the effects of each cluster column, and their covariance."""
    names = model.clusters.names if model.clusters else ()
    for index, (name, letter) in enumerate(zip(names, "kl", strict=False)):
        x, symbol = RIGHT_X + 0.3 + 1.3 * index, f"u_{letter}"
        meaning = f"covariance between {name} effects"
        yield Node(rf"\Psi_{index + 1}", meaning, x, POPULATION_Y, (symbol,))
        meaning = f"a {name}'s {describe_cluster_effects(model)}"
        yield Node(symbol, meaning, x, SUBJECT_Y + 0.3 - 0.7 * index, (CURVE_SYMBOL,), plate=letter)


def _iter_residual_nodes(model: Model) -> Iterator[Node]:
    """Yield the parameters of the residuals.

    Correlated residuals are one vector per subject, so their node is outside the plate of visits.
    """
    residuals, upper_y = model.residuals, RESPONSE_Y + 0.9
    child = RESIDUAL_SYMBOL if residuals.is_serial else RESPONSE_SYMBOL
    if isinstance(residuals, AR1):
        yield Node(r"\rho", "residual correlation", LEFT_X, upper_y, (child,))
    if isinstance(residuals, Unstructured):
        yield Node(r"\Omega", "covariance between visits", LEFT_X, upper_y, (child,))
    if not residuals.schedule or residuals.by_group:
        meaning = "residual scale" if residuals.schedule or model.tails else "residual SD"
        yield _build_group_node(
            r"\sigma", meaning, residuals.by_group, LEFT_X, RESPONSE_Y - 0.3, child
        )
    if residuals.is_serial:
        meaning, x = "a subject's residuals", CENTER_X - 2.3
        yield Node(child, meaning, x, RESPONSE_Y, (RESPONSE_SYMBOL,), plate="subject")
    if model.noise:
        meaning = "share of noise that grows with size"
        yield Node("s", meaning, RIGHT_X, RESPONSE_Y - 0.6, (RESPONSE_SYMBOL,))
    if model.tails:
        yield Node(r"\nu", "degrees of freedom", LEFT_X, upper_y, (RESPONSE_SYMBOL,))


def _iter_observation_nodes(study: Study, model: Model) -> Iterator[Node]:
    """Yield the response, and what is recorded of it under censoring or dropout."""
    meaning, x, children = format_response_name(study), CENTER_X + 1.2, []
    if model.censoring:
        children.append(CENSORED_SYMBOL)
        meaning = f"true {meaning}"
        yield Node(
            CENSORED_SYMBOL, "as recorded, censored at L", x, RESPONSE_Y, (), "observed", "visit"
        )
        limits = format_limits(study)
        name = "limits" if len(limits) > 1 else LIMIT_NAMES[min(limits)]
        limit = f"{name}, {' and '.join(limits.values())}"
        yield Node("L", limit, RIGHT_X, RESPONSE_Y + 0.2, (CENSORED_SYMBOL,), "fixed")
    if model.dropout:
        children.append(DROPOUT_SYMBOL)
        y = RESPONSE_Y - 1 if model.censoring else RESPONSE_Y
        yield Node(DROPOUT_SYMBOL, "whether it left at this visit", x, y, (), "observed", "visit")
        yield Node("c", "log odds of leaving", RIGHT_X, y + 0.3, (DROPOUT_SYMBOL,))
        effect = f"dropout effect, {model.dropout.effect:.10g}"
        yield Node(r"\delta", effect, RIGHT_X, y - 0.6, (DROPOUT_SYMBOL,), "fixed")
    role: Role = "unknown" if model.censoring else "observed"
    yield Node(RESPONSE_SYMBOL, meaning, CENTER_X, RESPONSE_Y, tuple(children), role, "visit")
