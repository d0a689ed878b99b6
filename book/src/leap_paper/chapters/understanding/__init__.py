"""Table 5 with the selected hints of `leap tune`, and a cloud that can use them."""
