"""The book's data sets: loaders, templates and sizes."""
