"""The APIs of model providers, one module for each wire format."""
