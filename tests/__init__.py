"""The tests, arranged by kind. CONTRIBUTING.md describes the kinds."""
