"""The specify stage: build a `Model` from a study and options, and check it is identifiable."""
