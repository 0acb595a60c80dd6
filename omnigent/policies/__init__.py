"""Names that policy modules written for Omnigent import."""
