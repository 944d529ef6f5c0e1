"""Writing a prediction folder: its maps, tables and report. No torch."""
