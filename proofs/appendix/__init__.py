"""The appendix, one file to a group of equations. Every check here is exact."""
