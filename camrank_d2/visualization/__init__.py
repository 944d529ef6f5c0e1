"""Colours, overlays and HTML templates. No torch."""
