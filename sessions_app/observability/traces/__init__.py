"""OpenTelemetry traces. Nothing imports this package unless `settings.TRACES` is set."""
