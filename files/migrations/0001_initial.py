import django.db.models.deletion
import django.utils.timezone
import omnigent.core.ids
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('sessions_app', '0001_initial'),
    ]

    operations = [
        migrations.CreateModel(
            name='File',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('session', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='files', to='sessions_app.session')),
                ('name', models.TextField()),
                ('content_type', models.CharField(max_length=255)),
                ('size', models.BigIntegerField()),
                ('blob', models.CharField(db_index=True, max_length=64)),
                ('produced', models.BooleanField(default=False, help_text='By the agent, for the user.')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
    ]
