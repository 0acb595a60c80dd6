"""A session's folder, attachments and review comments."""
