"""Safe output files, progress bars, CSV tables, processes and weight files."""
