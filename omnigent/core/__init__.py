"""What every package needs, with no models."""
