"""Statistical checks of whether the model suits the design of a study and fits its data."""
