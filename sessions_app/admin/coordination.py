"""Environments, their agents and what is written in them."""

from django.contrib import admin

from sessions_app import models
from sessions_app.admin.base import ReadOnlyAdmin, related_links

IN_ENVIRONMENT = (
    *(models.Todo, models.Work, models.Fact, models.Report),
    *(models.Question, models.Nudge, models.Notice),
)


@admin.register(models.Environment)
class EnvironmentAdmin(ReadOnlyAdmin):
    list_display = ("name", "owner", "holder", "created_at")
    readonly_fields = ("related",)
    list_select_related = ("owner", "seat__session")
    search_fields = ("name", "owner__username")

    def related(self, environment: models.Environment) -> str:
        kinds = (models.AgentRecord, *IN_ENVIRONMENT)
        lists = ((str(kind._meta.verbose_name_plural), kind, "environment") for kind in kinds)
        return related_links(environment.id, *lists)


@admin.register(models.AgentRecord)
class AgentRecordAdmin(ReadOnlyAdmin):
    list_display = ("session", "status", "environment", "heard_at")
    list_select_related = ("session", "environment")
    search_fields = ("=session__id", "environment__name")


@admin.register(models.Hold, models.Grant)
class HoldAndGrantAdmin(ReadOnlyAdmin):
    list_display = ("__str__", "record", "environment", "created_at")
    list_select_related = ("record", "environment")
    search_fields = ("=record__session__id", "environment__name")


@admin.register(*IN_ENVIRONMENT)
class EntryAdmin(ReadOnlyAdmin):
    list_display = ("title", "environment", "created_at")
    list_select_related = ("environment",)
    search_fields = ("=id", "title", "environment__name")


@admin.register(models.Rule)
class RuleAdmin(ReadOnlyAdmin):
    list_display = ("title", "owner", "created_at")
    list_select_related = ("owner",)
    search_fields = ("=id", "title", "owner__username")
