"""One module per way of driving a model."""
