"""The phrases and sentences that a `Fit` carries: meanings, findings, notes and caveats."""
