"""A drop-in for scikit-fuzzy's clustering, under the same two sets of names."""

from softmeans.skfuzzy import cluster
from softmeans.skfuzzy.cluster import cmeans, cmeans_predict

__all__ = ["cluster", "cmeans", "cmeans_predict"]
