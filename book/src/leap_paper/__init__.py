"""The paper's experiments: data sets, baselines, run records, and each chapter's tables."""
