"""Making datasets: converters, checks, and generated or pasted scenes. No torch."""
