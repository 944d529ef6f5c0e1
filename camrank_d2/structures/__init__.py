"""The result types, the rank scale and run-length masks. No torch."""
