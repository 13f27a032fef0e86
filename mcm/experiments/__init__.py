"""Experiments: plain functions over stages."""

from mcm.experiments import alg1

EXPERIMENTS = {"alg1": alg1.run}
