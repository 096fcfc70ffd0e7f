"""Development tools behind the Makefile. They are not part of the package."""
