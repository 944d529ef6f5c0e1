"""The stored formats: datasets, prediction folders and review decisions. No torch."""
