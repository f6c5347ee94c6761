"""What follows from the draws: summaries, checks, subjects, predictions and contrasts."""
