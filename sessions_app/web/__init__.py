"""The HTML pages: their views, and what their templates need."""
