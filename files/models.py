"""A session's file: its metadata, and the key of its bytes."""

from django.db import models
from django.utils import timezone

from files import blobs, text
from omnigent.core.ids import new_id
from omnigent.core.text import clean


class File(models.Model):
    id = models.CharField(primary_key=True, max_length=32, default=new_id, editable=False)
    session = models.ForeignKey("sessions_app.Session", models.CASCADE, related_name="files")
    name = models.TextField()
    content_type = models.CharField(max_length=255)
    charset = models.CharField(max_length=40, blank=True, default="", help_text="As declared.")
    size = models.BigIntegerField()
    # Bytes never change, so copies share them, and copying needs no network call.
    blob = models.CharField(max_length=64, db_index=True)
    produced = models.BooleanField(default=False, help_text="By the agent, for the user.")
    from_tool = models.BooleanField(default=False, help_text="An image in a tool's output.")
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.name

    def read_text(self) -> str:
        """The model and the policies both read a file through this, so they see the same text."""
        return clean(text.decode(blobs.read(self.blob), self.charset).text)

    def copy_for(self, session_id: str) -> "File":
        """An unsaved copy, with an id of its own."""
        return File(
            session_id=session_id,
            name=self.name,
            content_type=self.content_type,
            charset=self.charset,
            from_tool=self.from_tool,
            size=self.size,
            blob=self.blob,
        )
