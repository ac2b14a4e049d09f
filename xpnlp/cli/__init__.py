"""The command line. Each command is a thin call of the Python API, imported when it runs."""
