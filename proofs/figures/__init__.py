"""The figures of the book's chapters. Each draws from the same functions as the checks."""
