"""Who did what in the console."""

from django.contrib import admin
from django.contrib.admin.models import LogEntry

from sessions_app.admin.base import ReadOnly


@admin.register(LogEntry)
class LogEntryAdmin(ReadOnly):
    list_display = ("action_time", "user", "action", "content_type", "object_repr")
    list_select_related = ("user", "content_type")
    search_fields = ("user__username", "object_repr", "=object_id")

    def action(self, entry: LogEntry) -> str:
        return entry.get_change_message() or entry.get_action_flag_display()
