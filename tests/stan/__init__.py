"""Tests of the Stan programs and of the samplers that run them."""
