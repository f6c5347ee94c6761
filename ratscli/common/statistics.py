"""Classical test statistics that several stages share."""


def compute_f_p_value(ratio: float, numerator_df: int, denominator_df: int) -> float:
    """Return the probability that an F variable with these degrees of freedom exceeds `ratio`."""
    from scipy.special import fdtrc

    return float(fdtrc(numerator_df, denominator_df, ratio))
