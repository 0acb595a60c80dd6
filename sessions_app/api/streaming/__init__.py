"""The event stream, served outside Django so that an open stream holds no thread."""
