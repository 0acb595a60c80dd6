"""Finds sessions and messages by their words, in any order and any letter case.

A word also matches inside a longer one. A rare word is looked up in the trigram index. A common
one would return much of the index, so it is checked session by session until a page is full.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property, reduce
from operator import or_
from typing import Any, NamedTuple

from django.db import models
from django.db.models import Count, Min, OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import IsNull

from omnigent.core.text import fold
from sessions_app import content
from sessions_app.models import Item, SearchText, Session

MAX_WORDS = 20  # Of a longer query, the longest words count.
MAX_TRIGRAMS = 20  # Of one word. More would not narrow it further.
SAMPLE_SIZE, COMMON_IN_SAMPLE = 500, 8
MAX_LISTED_SESSIONS = 10_000  # SQLite limits the parameters of a statement.
QUOTES = "\"'\u00ab\u00bb\u2018\u2019\u201c\u201d\u201e"


class Snippet(NamedTuple):
    """A match in a message, with the text around it."""

    item: Item
    before: str
    match: str
    after: str

    @property
    def text(self) -> str:
        return self.before + self.match + self.after


class HasTrigrams(models.Func):
    """A condition on `SearchText` that its index answers: a row may contain this word."""

    output_field = models.BooleanField()

    def __init__(self, word: str) -> None:
        super().__init__("id", "words")
        self.trigrams = [word[start : start + 3] for start in range(len(word) - 2)][:MAX_TRIGRAMS]

    def as_sqlite(self, compiler: Any, connection: Any, **_: Any) -> Any:
        key, _params = compiler.compile(self.source_expressions[0])
        quoted = ('"' + trigram.replace('"', '""') + '"' for trigram in self.trigrams)
        sql = f"{key} IN (SELECT rowid FROM search_index WHERE search_index MATCH %s)"
        return sql, [" ".join(quoted)]

    def as_postgresql(self, compiler: Any, connection: Any, **_: Any) -> Any:
        words, _params = compiler.compile(self.source_expressions[1])
        return f'search_trigrams({words}) COLLATE "C" @> %s::text[]', [self.trigrams]


class Search:
    """One query. It reads the index once, however many lists it filters."""

    def __init__(self, text: str) -> None:
        words = (word.rstrip(",.;:!?").strip(QUOTES) or word for word in fold(text).split())
        self.words = sorted(dict.fromkeys(words), key=len, reverse=True)[:MAX_WORDS]

    def filter(self, sessions: QuerySet[Session]) -> QuerySet[Session]:
        """Keeps the sessions that have every word in their title or their messages.

        A top-level session also matches by the titles and messages of its descendants.
        """
        ids, unchecked = self._candidates
        if ids is not None:
            sessions = sessions.filter(id__in=ids)
        for word in unchecked:
            texts = _containing([word])
            in_tree = _has_row(texts.filter(session__root=OuterRef("pk"), session__hidden=None))
            in_child = _has_row(texts.filter(session=OuterRef("pk")))
            sessions = sessions.filter(in_tree | (Q(depth__gt=0) & in_child))
        return sessions

    def messages(self, sessions: QuerySet[Session]) -> QuerySet[Item]:
        """The messages of these sessions that have every word, newest first."""
        texts = _containing(self.words).filter(*map(HasTrigrams, self._rare_words[:1]))
        found = texts.filter(session__in=sessions).values("item")
        return Item.objects.filter(seq__in=found).order_by("-seq")

    def snippets(self, session_ids: Collection[str]) -> dict[str, Snippet]:
        """For each session, its first message with every word, or else its first with any.

        A session that matches only by titles has none.
        """
        if not self.words:
            return {}
        has = [Q(words__contains=word) for word in self.words]
        members = Session.objects.filter(Q(id__in=session_ids) | Q(root__in=session_ids))
        texts = SearchText.objects.filter(reduce(or_, has), session__in=members, item__isnull=False)
        rows = texts.values_list("session", "session__root").annotate(
            with_all=Min("item", filter=Q(*has)), with_any=Min("item")
        )
        candidates = defaultdict(list)
        for session_id, root_id, with_all, with_any in rows:
            for key in (session_id, root_id):
                candidates[key].append((with_all is None, with_all or with_any))
        best = {key: min(candidates[key])[1] for key in session_ids if key in candidates}
        items = Item.objects.only("id", "session", "data").in_bulk(best.values())
        return {key: self.locate(items[seq]) for key, seq in best.items() if seq in items}

    def locate(self, message: Item, before: int = 40, after: int = 120) -> Snippet:
        """The longest word that a message has, with so many characters on either side."""
        text = " ".join(content.visible_text(message.data).split())
        folded = fold(text)
        word = next((word for word in self.words if word in folded), "")
        start = folded.find(word)
        end = start + len(word)
        if not text.isascii():  # Folding changes the length of some characters.
            offsets = range(len(text) + 1)
            start = bisect_right(offsets, start, key=lambda n: len(fold(text[:n]))) - 1
            end = bisect_left(offsets, end, key=lambda n: len(fold(text[:n])))
        return Snippet(
            message,
            "…" * (start > before) + text[max(start - before, 0) : start],
            text[start:end],
            text[end : end + after] + "…" * (end + after < len(text)),
        )

    @cached_property
    def _rare_words(self) -> list[str]:
        """The words that are long enough for the index and rare in an evenly spaced sample."""
        words = [word for word in self.words if len(word) >= 3]
        keys = SearchText.objects.order_by("id").values_list("id", flat=True)
        first, last = keys.first() or 0, keys.last() or 0
        sample = keys.filter(id__in=range(first, last + 1, (last - first) // SAMPLE_SIZE + 1))
        counts = {f"n{n}": Count("id", filter=Q(words__contains=w)) for n, w in enumerate(words)}
        hits = sample.aggregate(**counts)
        return [word for n, word in enumerate(words) if hits[f"n{n}"] < COMMON_IN_SAMPLE]

    @cached_property
    def _candidates(self) -> tuple[set[str] | None, list[str]]:
        """The ids of the sessions that have the rare words, and the words that are left."""
        ids: set[str] | None = None
        unchecked = list(self.words)
        for word in self._rare_words:
            texts = _containing([word]).filter(HasTrigrams(word))
            rows = Session.objects.filter(id__in=texts.values("session"))
            found = {key for pair in rows.values_list("id", "root") for key in pair}
            if ids is not None or len(found) <= MAX_LISTED_SESSIONS:
                ids = found if ids is None else ids & found
                unchecked.remove(word)
        return ids, unchecked


def _containing(words: list[str]) -> QuerySet[SearchText]:
    return SearchText.objects.filter(*(Q(words__contains=word) for word in words))


def _has_row(texts: QuerySet[SearchText]) -> Q:
    """Not `Exists`, which PostgreSQL may answer by first reading the whole table."""
    return Q(IsNull(Subquery(texts.values("id")[:1]), False))
