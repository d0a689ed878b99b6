"""The hint writer, the adapter, the tools, and the sandwich as a bilevel problem."""
