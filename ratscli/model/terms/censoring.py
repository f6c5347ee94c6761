"""Responses that are known only to be at or below a detection limit, or at or above an upper one.

Draws: unseen [latent row], the standardized censored responses, if the Stan program samples them.
"""

from dataclasses import dataclass

from ratscli.model.terms.term import Term


@dataclass(frozen=True)
class Censoring(Term):
    """Marks a model as censored. The limits themselves are `Study.limits`."""

    clips_predictions: bool = True  # False in a fit that was saved in format 1 or 2

    is_gaussian = False
