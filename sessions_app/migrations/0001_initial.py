import datetime
import django.db.models.deletion
import django.utils.timezone
import omnigent.core.fields
import omnigent.core.ids
import sessions_app.models.elicitations
import sessions_app.models.turns
from django.conf import settings
from django.db import migrations, models


class CreateTogether(migrations.operations.base.Operation):
    """Django would build every related model anew after each step, which takes a second."""

    def __init__(self, steps):
        self.steps = steps

    def state_forwards(self, app_label, state):
        vars(state).pop("apps", None)
        for step in self.steps:
            step.state_forwards(app_label, state)

    def database_forwards(self, app_label, schema_editor, from_state, to_state):
        for name in self._names():
            schema_editor.create_model(to_state.apps.get_model(app_label, name))

    def database_backwards(self, app_label, schema_editor, from_state, to_state):
        for name in reversed(self._names()):
            schema_editor.delete_model(from_state.apps.get_model(app_label, name))

    def describe(self):
        return "Create the models"

    def _names(self):
        return [step.name for step in self.steps if isinstance(step, migrations.CreateModel)]


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('auth', '0012_alter_user_first_name_max_length'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    steps = [
        migrations.CreateModel(
            name='Agent',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('owner', models.ForeignKey(blank=True, help_text='Empty: installed for everyone.', null=True, on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL)),
                ('name', models.CharField(db_index=True, max_length=200)),
                ('version', models.PositiveIntegerField(default=1)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('updated_at', models.DateTimeField(blank=True, null=True)),
            ],
            options={
                'constraints': [models.UniqueConstraint(condition=models.Q(('owner', None)), fields=('name',), name='one_installed_per_name')],
            },
        ),
        migrations.CreateModel(
            name='Environment',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('name', models.CharField(max_length=120, unique=True)),
                ('owner', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('lapse', models.DurationField(default=datetime.timedelta(seconds=1200), help_text='Silence that costs an assignee its to-dos.')),
                ('quiet', models.DurationField(default=datetime.timedelta(seconds=3600), help_text='Silence that stops a dead session.')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name='LoginAttempt',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('name', models.CharField(db_index=True, help_text='Hashed: it may be a password.', max_length=64)),
                ('address', models.CharField(db_index=True, max_length=64)),
                ('created_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name='Receipt',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('user', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('key', models.CharField(max_length=255)),
                ('digest', models.CharField(help_text="Of the request's path, query and body.", max_length=64)),
                ('status', models.PositiveSmallIntegerField(help_text='Null until it is answered.', null=True)),
                ('answer', models.BinaryField(default=b'')),
                ('created_at', models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('user', 'key'), name='one_receipt_per_key')],
            },
        ),
        migrations.CreateModel(
            name='Rule',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('title', models.TextField()),
                ('detail', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('created_by', models.CharField(max_length=150)),
                ('session_id', models.CharField(blank=True, max_length=32, null=True)),
                ('agent', models.TextField(blank=True, help_text='The sub-agent that wrote it.', null=True)),
                ('owner', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL)),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Runner',
            fields=[
                ('id', models.CharField(max_length=200, primary_key=True, serialize=False)),
                ('hostname', models.CharField(max_length=255)),
                ('harnesses', models.JSONField(default=list)),
                ('load', models.PositiveIntegerField(default=0, help_text='Turns running or waiting, when last heard.')),
                ('started_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('online_until', models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name='Tally',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('metric', models.CharField(max_length=64)),
                ('label', models.CharField(blank=True, max_length=64)),
                ('value', models.FloatField(default=0)),
            ],
            options={
                'verbose_name_plural': 'tallies',
                'constraints': [models.UniqueConstraint(fields=('metric', 'label'), name='one_per_label')],
            },
        ),
        migrations.CreateModel(
            name='Token',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='tokens', to=settings.AUTH_USER_MODEL)),
                ('kind', models.CharField(choices=[('api', 'Api'), ('login', 'Login')], default='api', max_length=8)),
                ('name', models.CharField(blank=True, max_length=100)),
                ('digest', models.CharField(editable=False, max_length=64, unique=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('used_at', models.DateTimeField(blank=True, help_text='To within an hour.', null=True)),
            ],
        ),
        migrations.CreateModel(
            name='UserPolicyState',
            fields=[
                ('user', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='+', serialize=False, to=settings.AUTH_USER_MODEL)),
                ('state', models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name='AgentVersion',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='versions', to='sessions_app.agent')),
                ('number', models.PositiveIntegerField()),
                ('spec', models.TextField(editable=False)),
                ('bundle', models.CharField(max_length=64)),
                ('digest', models.CharField(db_index=True, max_length=64)),
                ('trusted', models.BooleanField(help_text='Uploaded by an admin, so it may be privileged.')),
                ('warnings', models.JSONField(default=list)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('agent', 'number'), name='one_per_number')],
            },
        ),
        migrations.CreateModel(
            name='Session',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('owner', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='sessions', to=settings.AUTH_USER_MODEL)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='sessions', to='sessions_app.agent')),
                ('sub_agent_name', models.CharField(blank=True, max_length=200, null=True)),
                ('is_subtask', models.BooleanField(default=False)),
                ('parent', models.ForeignKey(blank=True, db_index=False, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='children', to='sessions_app.session')),
                ('root', models.ForeignKey(on_delete=django.db.models.deletion.DO_NOTHING, related_name='tree', to='sessions_app.session')),
                ('depth', models.PositiveIntegerField(default=0)),
                ('title', models.TextField(blank=True, null=True)),
                ('labels', models.JSONField(blank=True, default=dict)),
                ('variables', models.JSONField(blank=True, default=dict)),
                ('limits', models.JSONField(blank=True, default=dict)),
                ('model_override', models.TextField(blank=True, null=True)),
                ('harness_override', models.CharField(blank=True, max_length=64, null=True)),
                ('reasoning_effort', models.CharField(blank=True, max_length=16, null=True)),
                ('workspace', models.TextField(blank=True, null=True)),
                ('folder', models.TextField(blank=True, help_text="An admin's, that the tree works in.", null=True)),
                ('external_session_id', models.CharField(blank=True, max_length=200, null=True)),
                ('outside', models.CharField(blank=True, help_text='The program that runs it elsewhere. No turn runs here.', max_length=32)),
                ('on_record', models.BooleanField(default=False, help_text='On a root: its tree has coordinated.')),
                ('runner_id', models.CharField(blank=True, max_length=200, null=True)),
                ('archived', models.BooleanField(default=False)),
                ('closed', models.BooleanField(default=False)),
                ('commented', models.BooleanField(default=False, help_text='It has review comments.')),
                ('status', models.CharField(choices=[('idle', 'Idle'), ('running', 'Running'), ('waiting', 'Waiting'), ('failed', 'Failed')], default='idle', max_length=8)),
                ('task_status', models.CharField(blank=True, choices=[('launching', 'Launching'), ('in_progress', 'In Progress'), ('completed', 'Completed'), ('failed', 'Failed'), ('cancelled', 'Cancelled')], max_length=12, null=True)),
                ('paused', models.BooleanField(default=False, help_text='Has work, and waits for more budget.')),
                ('error', models.JSONField(blank=True, null=True)),
                ('preview', models.TextField(blank=True, null=True)),
                ('round', models.PositiveIntegerField(default=0)),
                ('unseen', models.JSONField(blank=True, default=dict)),
                ('active_turn_id', models.CharField(blank=True, max_length=40, null=True)),
                ('policy_state', models.JSONField(blank=True, default=dict)),
                ('has_rulings', models.BooleanField(default=False)),
                ('policy_edits', models.PositiveIntegerField(default=0, help_text='On a root: in its tree.')),
                ('unscreened', models.JSONField(blank=True, default=dict, help_text="Children's results and questions, with the round of each.")),
                ('usage', models.JSONField(blank=True, default=dict, help_text='By model, with descendants.')),
                ('context_tokens', models.PositiveBigIntegerField(blank=True, null=True)),
                ('read_from', models.PositiveBigIntegerField(default=0, help_text='Earlier items are compacted.')),
                ('tree_size', models.PositiveIntegerField(default=1)),
                ('last_event', models.PositiveBigIntegerField(default=0)),
                ('pruned_event', models.PositiveBigIntegerField(default=0)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('updated_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                'indexes': [models.Index(fields=['owner', 'depth', 'created_at', 'id'], name='sessions_ap_owner_i_c76ada_idx'), models.Index(fields=['owner', 'depth', 'updated_at', 'id'], name='sessions_ap_owner_i_f1cbb2_idx'), models.Index(fields=['parent', 'created_at', 'id'], name='sessions_ap_parent__c8bd9a_idx'), models.Index(condition=models.Q(('paused', True)), fields=['owner', 'paused', 'root'], name='paused')],
                'constraints': [models.UniqueConstraint(condition=models.Q(('closed', False), ('parent__isnull', False)), fields=('parent', 'title'), name='one_open_child_per_title')],
            },
        ),
        migrations.CreateModel(
            name='Fact',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('title', models.TextField()),
                ('detail', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('created_by', models.CharField(max_length=150)),
                ('session_id', models.CharField(blank=True, max_length=32, null=True)),
                ('agent', models.TextField(blank=True, help_text='The sub-agent that wrote it.', null=True)),
                ('environment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='facts', to='sessions_app.environment')),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='FormerName',
            fields=[
                ('name', models.CharField(max_length=120, primary_key=True, serialize=False)),
                ('environment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='former_names', to='sessions_app.environment')),
            ],
        ),
        migrations.CreateModel(
            name='Membership',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('environment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='memberships', to='sessions_app.environment')),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='+', to=settings.AUTH_USER_MODEL)),
                ('default', models.BooleanField(default=False, help_text="Where this user's sessions start.")),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('environment', 'user'), name='one_membership'), models.UniqueConstraint(condition=models.Q(('default', True)), fields=('user',), name='one_default_per_user')],
            },
        ),
        migrations.CreateModel(
            name='Notice',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('title', models.TextField()),
                ('detail', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('environment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='notices', to='sessions_app.environment')),
                ('session_id', models.CharField(blank=True, max_length=32, null=True)),
                ('item_id', models.CharField(blank=True, help_text='The message that it is about.', max_length=32, null=True, unique=True)),
                ('dismissed_at', models.DateTimeField(blank=True, null=True)),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Report',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('title', models.TextField()),
                ('detail', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('created_by', models.CharField(max_length=150)),
                ('session_id', models.CharField(blank=True, max_length=32, null=True)),
                ('agent', models.TextField(blank=True, help_text='The sub-agent that wrote it.', null=True)),
                ('environment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='reports', to='sessions_app.environment')),
                ('subagent_id', models.CharField(blank=True, db_index=True, max_length=32, null=True)),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='Todo',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('title', models.TextField()),
                ('detail', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('created_by', models.CharField(max_length=150)),
                ('session_id', models.CharField(blank=True, max_length=32, null=True)),
                ('agent', models.TextField(blank=True, help_text='The sub-agent that wrote it.', null=True)),
                ('environment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='todos', to='sessions_app.environment')),
                ('assignee', models.TextField(blank=True, null=True)),
                ('dispatcher_id', models.CharField(blank=True, max_length=32, null=True)),
                ('active_at', models.DateTimeField(blank=True, db_index=True, help_text="The assignee's last known sign of life.", null=True)),
                ('lapsed', models.TextField(blank=True, help_text='The assignee that went silent.', null=True)),
                ('report', models.JSONField(blank=True, null=True)),
                ('closed_at', models.DateTimeField(blank=True, null=True)),
            ],
            options={
                'verbose_name': 'to-do',
            },
        ),
        migrations.CreateModel(
            name='AgentRecord',
            fields=[
                ('session', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='record', serialize=False, to='sessions_app.session')),
                ('dispatcher', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='crew', to='sessions_app.agentrecord')),
                ('environment', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='records', to='sessions_app.environment')),
                ('previous', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='sessions_app.environment')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('heard_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('stopped_at', models.DateTimeField(blank=True, null=True)),
                ('commands', models.JSONField(blank=True, default=dict, help_text='Tool calls in progress.')),
                ('launches', models.JSONField(blank=True, default=list, help_text='Sub-agents about to start.')),
                ('task', models.TextField(blank=True)),
                ('briefed_on', models.CharField(blank=True, max_length=32)),
                ('asking', models.BooleanField(default=False, help_text='It waits for its user.')),
                ('compacting', models.BooleanField(default=False)),
                ('compactions', models.JSONField(blank=True, default=list)),
                ('halted', models.BooleanField(default=False, help_text='Told to stop, until its user goes on.')),
            ],
            options={
                'indexes': [models.Index(condition=models.Q(('stopped_at', None)), fields=['heard_at'], name='unstopped')],
            },
        ),
        migrations.CreateModel(
            name='Comment',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('session', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='comments', to='sessions_app.session')),
                ('path', models.TextField()),
                ('body', models.TextField()),
                ('start_index', models.PositiveBigIntegerField(help_text='In characters, from 0.')),
                ('end_index', models.PositiveBigIntegerField()),
                ('anchor_content', models.TextField(blank=True, help_text='The text in that range.', null=True)),
                ('status', models.CharField(choices=[('draft', 'Draft'), ('addressed', 'Addressed')], default='draft', max_length=9)),
                ('created_by', models.CharField(max_length=150)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('updated_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name='Event',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('root', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='sessions_app.session')),
                ('number', models.PositiveBigIntegerField()),
                ('session_id', models.CharField(max_length=32)),
                ('type', models.CharField(max_length=64)),
                ('data', models.JSONField()),
                ('item_seq', models.BigIntegerField(blank=True, null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('root', 'number'), name='one_event_per_number')],
            },
        ),
        migrations.CreateModel(
            name='Item',
            fields=[
                ('seq', models.BigAutoField(primary_key=True, serialize=False)),
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, unique=True)),
                ('session', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='items', to='sessions_app.session')),
                ('round', models.PositiveIntegerField()),
                ('response_id', models.CharField(max_length=200)),
                ('type', models.CharField(max_length=32)),
                ('status', models.CharField(choices=[('completed', 'Completed'), ('action_required', 'Action Required')], default='completed', max_length=15)),
                ('data', omnigent.core.fields.QuickJSONField()),
                ('private', models.JSONField(blank=True, help_text='For the provider, not the API.', null=True)),
                ('created_by', models.CharField(blank=True, max_length=150, null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                'indexes': [models.Index(fields=['session', 'seq'], name='sessions_ap_session_18d432_idx')],
            },
        ),
        migrations.CreateModel(
            name='Policy',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('session', models.ForeignKey(blank=True, help_text='It holds for this session and its descendants. Empty: for the whole server.', null=True, on_delete=django.db.models.deletion.CASCADE, related_name='policies', to='sessions_app.session')),
                ('name', models.CharField(max_length=200)),
                ('handler', models.CharField(max_length=200)),
                ('factory_params', models.JSONField(blank=True, null=True)),
                ('enabled', models.BooleanField(default=True)),
                ('trusted', models.BooleanField(default=False, editable=False, help_text='Set by an admin.')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ('updated_at', models.DateTimeField(editable=False, null=True)),
            ],
            options={
                'verbose_name_plural': 'policies',
                'constraints': [models.UniqueConstraint(fields=('session', 'name'), name='one_policy_per_name'), models.UniqueConstraint(condition=models.Q(('session', None)), fields=('name',), name='one_server_policy_per_name')],
            },
        ),
        migrations.CreateModel(
            name='Share',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('root', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='shares', to='sessions_app.session')),
                ('user', models.ForeignKey(blank=True, help_text="Empty: every user who has the session's address.", null=True, on_delete=django.db.models.deletion.CASCADE, related_name='shares', to=settings.AUTH_USER_MODEL)),
                ('level', models.PositiveSmallIntegerField(choices=[(1, 'read'), (2, 'edit'), (3, 'manage')])),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('root', 'user'), name='one_share_per_user'), models.UniqueConstraint(condition=models.Q(('user', None)), fields=('root',), name='one_public_share'), models.CheckConstraint(condition=models.Q(('level', 1), models.Q(('level__in', (2, 3)), ('user__isnull', False)), _connector='OR'), name='public_only_reads')],
            },
        ),
        migrations.CreateModel(
            name='Timer',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('session', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='timers', to='sessions_app.session')),
                ('due_at', models.DateTimeField(db_index=True)),
                ('every', models.DurationField(blank=True, help_text='Empty: it fires once.', null=True)),
                ('note', models.TextField(blank=True)),
                ('fired_round', models.PositiveIntegerField(default=0, help_text='Of its latest message.')),
            ],
        ),
        migrations.CreateModel(
            name='Turn',
            fields=[
                ('id', models.CharField(default=sessions_app.models.turns.response_id, editable=False, max_length=40, primary_key=True, serialize=False)),
                ('session', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='turns', to='sessions_app.session')),
                ('round', models.PositiveIntegerField()),
                ('background', models.BooleanField(default=False)),
                ('agent_version', models.PositiveIntegerField()),
                ('model_override', models.CharField(blank=True, max_length=200, null=True)),
                ('client_tools', models.JSONField(blank=True, default=list)),
                ('compaction', models.CharField(blank=True, choices=[('first', 'First'), ('only', 'Only')], max_length=5, null=True)),
                ('state', models.CharField(choices=[('queued', 'Queued'), ('running', 'Running'), ('parked', 'Parked'), ('completed', 'Completed'), ('failed', 'Failed'), ('cancelled', 'Cancelled')], default='queued', max_length=10)),
                ('fence', models.PositiveIntegerField(default=0, help_text='Raised by every claim.')),
                ('runner_id', models.CharField(blank=True, max_length=200, null=True)),
                ('due_at', models.DateTimeField(blank=True, help_text='When it was queued, or when its lease ends.', null=True)),
                ('lapses', models.PositiveIntegerField(default=0, help_text='Leases lost since the last step.')),
                ('lapses_in_tools', models.PositiveIntegerField(default=0, help_text='Never reset.')),
                ('answers', models.PositiveIntegerField(default=0, help_text='Model answers stored.')),
                ('tokens', models.JSONField(blank=True, default=dict)),
                ('held_answer', models.JSONField(blank=True, help_text='Yet to pass the policies.', null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('started_at', models.DateTimeField(blank=True, null=True)),
                ('finished_at', models.DateTimeField(blank=True, null=True)),
            ],
            options={
                'indexes': [models.Index(fields=['session', 'state'], name='sessions_ap_session_eae022_idx'), models.Index(condition=models.Q(('due_at__isnull', False)), fields=['due_at'], name='turn_due')],
                'constraints': [models.UniqueConstraint(condition=models.Q(('background', False), ('finished_at', None)), fields=('session',), name='one_open_turn_per_session')],
            },
        ),
        migrations.CreateModel(
            name='Usage',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('root', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='tree_model_calls', to='sessions_app.session')),
                ('session', models.ForeignKey(db_constraint=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='model_calls', to='sessions_app.session')),
                ('response_id', models.CharField(max_length=200)),
                ('source_key', models.CharField(blank=True, help_text='If imported.', max_length=32, null=True)),
                ('agent_name', models.CharField(max_length=200)),
                ('provider', models.TextField()),
                ('model', models.TextField()),
                ('input_tokens', models.PositiveBigIntegerField(default=0, help_text='Cached ones included.')),
                ('output_tokens', models.PositiveBigIntegerField(default=0)),
                ('cache_read_tokens', models.PositiveBigIntegerField(default=0)),
                ('cache_write_tokens', models.PositiveBigIntegerField(default=0)),
                ('cost_usd', models.FloatField(blank=True, help_text='Empty: the price is unknown.', null=True)),
                ('started_at', models.DateTimeField()),
                ('finished_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                'verbose_name_plural': 'usage',
                'constraints': [models.UniqueConstraint(condition=models.Q(('source_key__isnull', False)), fields=('source_key',), name='imported_once')],
            },
        ),
        migrations.CreateModel(
            name='Work',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('title', models.TextField()),
                ('detail', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('created_by', models.CharField(max_length=150)),
                ('session_id', models.CharField(blank=True, max_length=32, null=True)),
                ('agent', models.TextField(blank=True, help_text='The sub-agent that wrote it.', null=True)),
                ('environment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='work', to='sessions_app.environment')),
                ('todo', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='work', to='sessions_app.todo')),
                ('ended_at', models.DateTimeField(blank=True, null=True)),
            ],
            options={
                'verbose_name_plural': 'work',
                'constraints': [models.UniqueConstraint(condition=models.Q(('ended_at', None)), fields=('todo',), name='one_open_work_per_todo')],
            },
        ),
        migrations.CreateModel(
            name='Grant',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('record', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='grants', to='sessions_app.agentrecord')),
                ('environment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='grants', to='sessions_app.environment')),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('record', 'environment'), name='one_grant')],
            },
        ),
        migrations.CreateModel(
            name='Hold',
            fields=[
                ('record', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='+', serialize=False, to='sessions_app.agentrecord')),
                ('environment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='holds', to='sessions_app.environment')),
                ('claimant', models.CharField(max_length=32)),
                ('reason', models.TextField()),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name='Nudge',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('title', models.TextField()),
                ('detail', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('record', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='nudges', to='sessions_app.agentrecord')),
                ('environment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='nudges', to='sessions_app.environment')),
                ('delivered_at', models.DateTimeField(blank=True, db_index=True, null=True)),
            ],
            options={
                'abstract': False,
            },
        ),
        migrations.CreateModel(
            name='WholeOutput',
            fields=[
                ('item', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='whole', serialize=False, to='sessions_app.item')),
                ('text', models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name='Call',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('turn', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='calls', to='sessions_app.turn')),
                ('call_id', models.TextField(help_text="The model's own id, which is no key: models reuse them.")),
                ('name', models.TextField()),
                ('arguments', models.TextField()),
                ('for_client', models.BooleanField(default=False, help_text='It waits for the API client.')),
                ('guarded', models.BooleanField(default=False, help_text='Its output must pass the policies.')),
                ('state', models.CharField(choices=[('ready', 'Ready'), ('started', 'Started'), ('waiting', 'Waiting'), ('done', 'Done')], default='ready', max_length=8)),
                ('output', models.TextField(blank=True, help_text='Only where no item holds it.', null=True)),
                ('question', models.TextField(blank=True, help_text='What it asks the parent.', null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('finished_at', models.DateTimeField(blank=True, null=True)),
            ],
            options={
                'indexes': [models.Index(fields=['turn', 'state'], name='sessions_ap_turn_id_e43a9b_idx'), models.Index(condition=models.Q(('question__isnull', False)), fields=['state'], name='call_asks')],
            },
        ),
        migrations.CreateModel(
            name='Dispatch',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('parent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='dispatches', to='sessions_app.session')),
                ('call', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='dispatches', to='sessions_app.call')),
                ('index', models.PositiveIntegerField(default=0)),
                ('form', models.CharField(choices=[('send', 'Send'), ('task', 'Task'), ('background', 'Background'), ('subtask', 'Subtask'), ('subtasks', 'Subtasks'), ('tool', 'Tool')], max_length=10)),
                ('child', models.ForeignKey(blank=True, db_constraint=False, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='tasks', to='sessions_app.session')),
                ('turn', models.OneToOneField(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to='sessions_app.turn')),
                ('agent_name', models.TextField(help_text="Or the tool's.")),
                ('title', models.TextField(blank=True)),
                ('objective', models.TextField(blank=True)),
                ('message', models.JSONField(blank=True, help_text='For the child, until it starts.', null=True)),
                ('slots', models.PositiveIntegerField(blank=True, help_text='How many may run at once.', null=True)),
                ('in_order', models.BooleanField(default=False, help_text="Waits for its call's earlier ones.")),
                ('timeout', models.FloatField(blank=True, null=True)),
                ('inline', models.BooleanField(default=True, help_text='Its notice carries the result.')),
                ('has_events', models.BooleanField(default=True)),
                ('state', models.CharField(choices=[('waiting', 'Waiting'), ('running', 'Running'), ('completed', 'Completed'), ('failed', 'Failed'), ('cancelled', 'Cancelled')], default='running', max_length=10)),
                ('result', models.TextField(blank=True, help_text='The answer, or the error.')),
                ('unread', models.BooleanField(default=False)),
                ('repairs', models.PositiveIntegerField(default=0)),
                ('usage', models.JSONField(blank=True, default=dict, help_text="What it spent; until then, the child's totals at its start.")),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('started_at', models.DateTimeField(blank=True, null=True)),
                ('deadline', models.DateTimeField(blank=True, null=True)),
                ('settled_at', models.DateTimeField(blank=True, null=True)),
            ],
            options={
                'verbose_name_plural': 'dispatches',
                'indexes': [models.Index(fields=['parent', 'state'], name='sessions_ap_parent__635c5c_idx'), models.Index(condition=models.Q(('unread', True)), fields=['parent'], name='inbox'), models.Index(condition=models.Q(('deadline__isnull', False)), fields=['deadline'], name='task_due')],
                'constraints': [models.UniqueConstraint(fields=('call', 'index'), name='one_dispatch_per_call_index'), models.UniqueConstraint(condition=models.Q(('state', 'running')), fields=('child',), name='one_task_per_child')],
            },
        ),
        migrations.CreateModel(
            name='Elicitation',
            fields=[
                ('id', models.CharField(default=sessions_app.models.elicitations.elicitation_id, editable=False, max_length=40, primary_key=True, serialize=False)),
                ('session', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='elicitations', to='sessions_app.session')),
                ('turn', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='elicitations', to='sessions_app.turn')),
                ('call', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='elicitations', to='sessions_app.call')),
                ('kind', models.CharField(choices=[('approval', 'Approval'), ('question', 'Question'), ('decision', 'Decision')], max_length=16)),
                ('message', models.TextField()),
                ('params', models.JSONField(blank=True, default=dict, help_text='Shown beside the message.')),
                ('audience', models.JSONField(help_text='Its session and each ancestor, with the task through which that one is asked.')),
                ('state', models.CharField(choices=[('pending', 'Pending'), ('accept', 'Accept'), ('decline', 'Decline'), ('cancel', 'Cancel'), ('expired', 'Expired')], default='pending', max_length=8)),
                ('content', models.JSONField(blank=True, help_text='What came with the answer.', null=True)),
                ('answered_by', models.CharField(blank=True, max_length=150, null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('expires_at', models.DateTimeField()),
                ('resolved_at', models.DateTimeField(blank=True, null=True)),
            ],
            options={
                'indexes': [models.Index(fields=['state', 'expires_at'], name='sessions_ap_state_f2d168_idx')],
            },
        ),
        migrations.CreateModel(
            name='Question',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('title', models.TextField()),
                ('detail', models.TextField(blank=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('created_by', models.CharField(max_length=150)),
                ('session_id', models.CharField(blank=True, max_length=32, null=True)),
                ('agent', models.TextField(blank=True, help_text='The sub-agent that wrote it.', null=True)),
                ('environment', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='questions', to='sessions_app.environment')),
                ('elicitation', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, related_name='question', to='sessions_app.elicitation')),
                ('subject', models.CharField(max_length=300)),
                ('options', models.JSONField(blank=True, default=list)),
                ('takeover', models.BooleanField(default=False, help_text='Its first option is a claim.')),
                ('answer', models.TextField(blank=True, null=True)),
                ('reason', models.TextField(blank=True, help_text='Why an agent answered it itself.')),
                ('closed_at', models.DateTimeField(blank=True, null=True)),
            ],
            options={
                'constraints': [models.UniqueConstraint(condition=models.Q(('closed_at', None)), fields=('environment', 'subject', 'takeover'), name='one_open_question_per_subject')],
            },
        ),
        migrations.CreateModel(
            name='Ruling',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('session', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='rulings', to='sessions_app.session')),
                ('phase', models.CharField(max_length=16)),
                ('subject', models.CharField(help_text='The item, call, task or answer judged.', max_length=64)),
                ('decision', models.JSONField()),
                ('approval', models.OneToOneField(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to='sessions_app.elicitation')),
                ('message', models.JSONField(blank=True, help_text='Posted, and not yet approved.', null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
            ],
            options={
                'constraints': [models.UniqueConstraint(fields=('session', 'phase', 'subject'), name='judged_once')],
            },
        ),
        migrations.AddField(
            model_name='environment',
            name='seat',
            field=models.OneToOneField(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='sessions_app.agentrecord'),
        ),
    ]

    operations = [CreateTogether(steps)]
