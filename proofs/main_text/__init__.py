"""The algorithm of the main text, Eq. 1 to 16. Every check here is exact."""
