"""The pictures, each an SVG for a page."""
