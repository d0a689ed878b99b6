"""The paper's form: a language model writes the hint, and another reads the reply."""
