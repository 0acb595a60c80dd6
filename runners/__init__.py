"""What a Celery worker does: run turns and keep their leases."""
