"""Indexes the words of messages and titles, and lets a turn record its phases."""

from itertools import islice

import django.db.models.deletion
from django.db import migrations, models

from sessions_app.content import visible_text
from sessions_app.models.search import distinct_words

BATCH = 500
TABLE = "sessions_app_searchtext"
CREATE_INDEX = {
    "sqlite": [
        """CREATE VIRTUAL TABLE search_index USING fts5(
            words, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1'
        )""",
        f"INSERT INTO search_index (rowid, words) SELECT id, words FROM {TABLE}",
        f"""CREATE TRIGGER search_index_insert AFTER INSERT ON {TABLE} BEGIN
            INSERT INTO search_index (rowid, words) VALUES (new.id, new.words);
        END""",
        f"""CREATE TRIGGER search_index_delete AFTER DELETE ON {TABLE} BEGIN
            INSERT INTO search_index (search_index, rowid, words)
            VALUES ('delete', old.id, old.words);
        END""",
    ],
    # Unlike pg_trgm, this needs no right to create extensions and ignores the database's locale.
    "postgresql": [
        """CREATE FUNCTION search_trigrams(words text) RETURNS text[]
        LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
        DECLARE letters text[] := string_to_array(words, NULL);
        BEGIN
            RETURN ARRAY(
                SELECT a || b || c FROM unnest(letters, letters[2:], letters[3:]) AS t(a, b, c)
                WHERE a <> ' ' AND b <> ' ' AND c <> ' '
            );
        END $$""",
        # The writer that fills the pending list has to merge it, so it is kept short.
        f"""CREATE INDEX search_index ON {TABLE} USING gin ((search_trigrams(words) COLLATE "C"))
        WITH (gin_pending_list_limit = 256)""",
    ],
}
DROP_INDEX = {
    "sqlite": [
        "DROP TRIGGER search_index_insert",
        "DROP TRIGGER search_index_delete",
        "DROP TABLE search_index",
    ],
    "postgresql": ["DROP FUNCTION search_trigrams CASCADE"],
}


def store_existing_text(apps, schema_editor):
    database = schema_editor.connection.alias
    Session, Item, SearchText = (
        apps.get_model("sessions_app", name) for name in ("Session", "Item", "SearchText")
    )

    def rows():
        for key, title in Session.objects.using(database).values_list("id", "title").iterator():
            if title:
                yield SearchText(session_id=key, words=distinct_words(title))
        messages = Item.objects.using(database).filter(type="message").order_by("seq")
        for seq, key, data in messages.values_list("seq", "session_id", "data").iterator(BATCH):
            if text := visible_text(data):
                yield SearchText(session_id=key, item_id=seq, words=distinct_words(text))

    remaining = rows()
    while batch := list(islice(remaining, BATCH)):
        SearchText.objects.using(database).bulk_create(batch)


def run(statements):
    def operation(apps, schema_editor):
        for statement in statements[schema_editor.connection.vendor]:
            schema_editor.execute(statement, None)

    return operation


# An empty database needs this step too, so the squashed migration runs it.
create_index = migrations.RunPython(run(CREATE_INDEX), run(DROP_INDEX))


class Migration(migrations.Migration):

    dependencies = [
        ('sessions_app', "0004_runs"),
    ]

    operations = [
        migrations.AddField(
            model_name='turn',
            name='phases',
            field=models.JSONField(blank=True, help_text='For the timeline. Empty if an older release made it.', null=True),
        ),
        migrations.CreateModel(
            name='SearchText',
            fields=[
                ('id', models.BigAutoField(primary_key=True, serialize=False)),
                ('words', models.TextField()),
                ('item', models.OneToOneField(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='sessions_app.item')),
                ('session', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='sessions_app.session')),
            ],
            options={
                'indexes': [models.Index(fields=['session', 'item'], name='search_text_of_session')],
            },
        ),
        migrations.RunPython(store_existing_text, migrations.RunPython.noop),
        create_index,
    ]
