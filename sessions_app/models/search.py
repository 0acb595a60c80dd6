"""The words of messages and titles, in the form in which they are searched."""

from django.db import models

from omnigent.core.text import fold
from sessions_app.models.items import Item
from sessions_app.models.sessions import Session


def distinct_words(text: str) -> str:
    return " ".join(dict.fromkeys(fold(text).split()))


class SearchText(models.Model):
    """One message or, with no `item`, a session's title.

    `words` has a trigram index that Django does not manage: see the migration that makes this
    table. On SQLite it depends on triggers, which a migration that alters the table must restore.
    """

    id = models.BigAutoField(primary_key=True)
    session = models.ForeignKey(Session, models.CASCADE, related_name="+", db_index=False)
    item = models.OneToOneField(Item, models.CASCADE, null=True, blank=True, related_name="+")
    words = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["session", "item"], name="search_text_of_session")]

    def __str__(self) -> str:
        return f"search text {self.pk}"
