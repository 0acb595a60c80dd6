"""The runner process: its Celery task, the order of its queue, leases and sweeps."""
