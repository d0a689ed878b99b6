"""The black box: one text interface, its back ends, and the ledger of calls."""
