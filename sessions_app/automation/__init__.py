"""Work that starts by itself, from timers, schedules and triggers, and webhooks about runs."""
