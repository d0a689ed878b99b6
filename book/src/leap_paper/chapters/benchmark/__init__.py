"""The benchmark of the default classifier: eleven sets with recorded replies of strong models."""
