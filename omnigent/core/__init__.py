"""Infrastructure that every package uses. It imports no models."""
