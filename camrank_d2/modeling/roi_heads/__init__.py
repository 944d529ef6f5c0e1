"""Mask R-CNN's ROI heads, with ranks for classes."""
