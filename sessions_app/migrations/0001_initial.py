import django.db.models.deletion
import django.utils.timezone
import omnigent.core.ids
import sessions_app.models.elicitations
import sessions_app.models.turns
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):

    initial = True

    dependencies = [
        ('auth', '0012_alter_user_first_name_max_length'),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name='Call',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('call_id', models.TextField(help_text="The model's own id, which is no key: models reuse them.")),
                ('name', models.TextField()),
                ('arguments', models.TextField()),
                ('for_client', models.BooleanField(default=False, help_text='It waits for the API client.')),
                ('guarded', models.BooleanField(default=False, help_text='Its output must pass the policies.')),
                ('state', models.CharField(choices=[('ready', 'Ready'), ('started', 'Started'), ('waiting', 'Waiting'), ('done', 'Done')], default='ready', max_length=8)),
                ('output', models.TextField(blank=True, help_text='Only where no item holds it.', null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('finished_at', models.DateTimeField(blank=True, null=True)),
            ],
        ),
        migrations.CreateModel(
            name='Item',
            fields=[
                ('seq', models.BigAutoField(primary_key=True, serialize=False)),
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, unique=True)),
                ('round', models.PositiveIntegerField()),
                ('response_id', models.CharField(max_length=200)),
                ('type', models.CharField(max_length=32)),
                ('status', models.CharField(choices=[('completed', 'Completed'), ('action_required', 'Action Required')], default='completed', max_length=15)),
                ('data', models.JSONField()),
                ('private', models.JSONField(blank=True, help_text='For the provider, not the API.', null=True)),
                ('created_by', models.CharField(blank=True, max_length=150, null=True)),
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
            name='UserPolicyState',
            fields=[
                ('user', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='+', serialize=False, to=settings.AUTH_USER_MODEL)),
                ('state', models.JSONField(default=dict)),
            ],
        ),
        migrations.CreateModel(
            name='Agent',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('name', models.CharField(db_index=True, max_length=200)),
                ('version', models.PositiveIntegerField(default=1)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('updated_at', models.DateTimeField(blank=True, null=True)),
                ('owner', models.ForeignKey(blank=True, help_text='Empty: installed for everyone.', null=True, on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.CreateModel(
            name='AgentVersion',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('number', models.PositiveIntegerField()),
                ('spec', models.TextField(editable=False)),
                ('bundle', models.CharField(max_length=64)),
                ('digest', models.CharField(db_index=True, max_length=64)),
                ('trusted', models.BooleanField(help_text='Uploaded by an admin, so it may be privileged.')),
                ('warnings', models.JSONField(default=list)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('agent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='versions', to='sessions_app.agent')),
            ],
        ),
        migrations.CreateModel(
            name='Elicitation',
            fields=[
                ('id', models.CharField(default=sessions_app.models.elicitations.elicitation_id, editable=False, max_length=40, primary_key=True, serialize=False)),
                ('kind', models.CharField(choices=[('approval', 'Approval'), ('question', 'Question')], max_length=16)),
                ('message', models.TextField()),
                ('params', models.JSONField(blank=True, default=dict, help_text='Shown beside the message.')),
                ('audience', models.JSONField(help_text='Its session and each ancestor, with the task through which that one is asked.')),
                ('state', models.CharField(choices=[('pending', 'Pending'), ('accept', 'Accept'), ('decline', 'Decline'), ('cancel', 'Cancel'), ('expired', 'Expired')], default='pending', max_length=8)),
                ('content', models.JSONField(blank=True, help_text='What came with the answer.', null=True)),
                ('answered_by', models.CharField(blank=True, max_length=150, null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('expires_at', models.DateTimeField()),
                ('resolved_at', models.DateTimeField(blank=True, null=True)),
                ('call', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='elicitations', to='sessions_app.call')),
            ],
        ),
        migrations.CreateModel(
            name='WholeOutput',
            fields=[
                ('item', models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, primary_key=True, related_name='whole', serialize=False, to='sessions_app.item')),
                ('text', models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name='Session',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('sub_agent_name', models.CharField(blank=True, max_length=200, null=True)),
                ('is_subtask', models.BooleanField(default=False)),
                ('depth', models.PositiveIntegerField(default=0)),
                ('title', models.TextField(blank=True, null=True)),
                ('labels', models.JSONField(blank=True, default=dict)),
                ('variables', models.JSONField(blank=True, default=dict)),
                ('limits', models.JSONField(blank=True, default=dict)),
                ('model_override', models.CharField(blank=True, max_length=200, null=True)),
                ('reasoning_effort', models.CharField(blank=True, max_length=16, null=True)),
                ('workspace', models.TextField(blank=True, null=True)),
                ('folder', models.TextField(blank=True, help_text="An admin's, that the tree works in.", null=True)),
                ('external_session_id', models.CharField(blank=True, max_length=200, null=True)),
                ('runner_id', models.CharField(blank=True, max_length=200, null=True)),
                ('archived', models.BooleanField(default=False)),
                ('closed', models.BooleanField(default=False)),
                ('commented', models.BooleanField(default=False, help_text='It has review comments.')),
                ('status', models.CharField(choices=[('idle', 'Idle'), ('running', 'Running'), ('waiting', 'Waiting'), ('failed', 'Failed')], default='idle', max_length=8)),
                ('task_status', models.CharField(blank=True, choices=[('launching', 'Launching'), ('in_progress', 'In Progress'), ('completed', 'Completed'), ('failed', 'Failed'), ('cancelled', 'Cancelled')], max_length=12, null=True)),
                ('error', models.JSONField(blank=True, null=True)),
                ('preview', models.TextField(blank=True, null=True)),
                ('round', models.PositiveIntegerField(default=0)),
                ('unseen', models.JSONField(blank=True, default=dict)),
                ('active_turn_id', models.CharField(blank=True, max_length=40, null=True)),
                ('policy_state', models.JSONField(blank=True, default=dict)),
                ('has_rulings', models.BooleanField(default=False)),
                ('policy_edits', models.PositiveIntegerField(default=0, help_text='On a root: in its tree.')),
                ('unscreened', models.JSONField(blank=True, default=dict, help_text='Dispatches yet to pass the policies, and their rounds.')),
                ('usage', models.JSONField(blank=True, default=dict, help_text='By model, with descendants.')),
                ('context_tokens', models.PositiveBigIntegerField(blank=True, null=True)),
                ('read_from', models.PositiveBigIntegerField(default=0, help_text='Earlier items are compacted.')),
                ('last_event', models.PositiveBigIntegerField(default=0)),
                ('pruned_event', models.PositiveBigIntegerField(default=0)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('updated_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('agent', models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, related_name='sessions', to='sessions_app.agent')),
                ('owner', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name='sessions', to=settings.AUTH_USER_MODEL)),
                ('parent', models.ForeignKey(blank=True, db_index=False, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='children', to='sessions_app.session')),
                ('root', models.ForeignKey(on_delete=django.db.models.deletion.DO_NOTHING, related_name='tree', to='sessions_app.session')),
            ],
        ),
        migrations.CreateModel(
            name='Ruling',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('phase', models.CharField(max_length=16)),
                ('subject', models.CharField(help_text='The item, call, task or answer judged.', max_length=64)),
                ('decision', models.JSONField()),
                ('message', models.JSONField(blank=True, help_text='Posted, and not yet approved.', null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('approval', models.OneToOneField(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to='sessions_app.elicitation')),
                ('session', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='rulings', to='sessions_app.session')),
            ],
        ),
        migrations.CreateModel(
            name='Policy',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('name', models.CharField(max_length=200)),
                ('handler', models.CharField(max_length=200)),
                ('factory_params', models.JSONField(blank=True, null=True)),
                ('enabled', models.BooleanField(default=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                ('updated_at', models.DateTimeField(editable=False, null=True)),
                ('session', models.ForeignKey(blank=True, help_text='It holds for this session and its descendants. Empty: for the whole server.', null=True, on_delete=django.db.models.deletion.CASCADE, related_name='policies', to='sessions_app.session')),
            ],
            options={
                'verbose_name_plural': 'policies',
            },
        ),
        migrations.AddField(
            model_name='item',
            name='session',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='items', to='sessions_app.session'),
        ),
        migrations.CreateModel(
            name='Event',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('number', models.PositiveBigIntegerField()),
                ('session_id', models.CharField(max_length=32)),
                ('type', models.CharField(max_length=64)),
                ('data', models.JSONField()),
                ('item_seq', models.BigIntegerField(blank=True, null=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('root', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='sessions_app.session')),
            ],
        ),
        migrations.AddField(
            model_name='elicitation',
            name='session',
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='elicitations', to='sessions_app.session'),
        ),
        migrations.CreateModel(
            name='Comment',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('path', models.TextField()),
                ('body', models.TextField()),
                ('start_index', models.PositiveBigIntegerField(help_text='In characters, from 0.')),
                ('end_index', models.PositiveBigIntegerField()),
                ('anchor_content', models.TextField(blank=True, help_text='The text in that range.', null=True)),
                ('status', models.CharField(choices=[('draft', 'Draft'), ('addressed', 'Addressed')], default='draft', max_length=9)),
                ('created_by', models.CharField(max_length=150)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('updated_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('session', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='comments', to='sessions_app.session')),
            ],
        ),
        migrations.CreateModel(
            name='Share',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('level', models.PositiveSmallIntegerField(choices=[(1, 'read'), (2, 'edit'), (3, 'manage')])),
                ('root', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='shares', to='sessions_app.session')),
                ('user', models.ForeignKey(blank=True, help_text="Empty: every user who has the session's address.", null=True, on_delete=django.db.models.deletion.CASCADE, related_name='shares', to=settings.AUTH_USER_MODEL)),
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
            name='Timer',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('due_at', models.DateTimeField(db_index=True)),
                ('every', models.DurationField(blank=True, help_text='Empty: it fires once.', null=True)),
                ('note', models.TextField(blank=True)),
                ('fired_round', models.PositiveIntegerField(default=0, help_text='Of its latest message.')),
                ('session', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='timers', to='sessions_app.session')),
            ],
        ),
        migrations.CreateModel(
            name='Token',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('kind', models.CharField(choices=[('api', 'Api'), ('login', 'Login')], default='api', max_length=8)),
                ('name', models.CharField(blank=True, max_length=100)),
                ('digest', models.CharField(editable=False, max_length=64, unique=True)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('used_at', models.DateTimeField(blank=True, help_text='To within an hour.', null=True)),
                ('user', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='tokens', to=settings.AUTH_USER_MODEL)),
            ],
        ),
        migrations.CreateModel(
            name='Turn',
            fields=[
                ('id', models.CharField(default=sessions_app.models.turns.response_id, editable=False, max_length=40, primary_key=True, serialize=False)),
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
                ('session', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='turns', to='sessions_app.session')),
            ],
        ),
        migrations.AddField(
            model_name='elicitation',
            name='turn',
            field=models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='elicitations', to='sessions_app.turn'),
        ),
        migrations.CreateModel(
            name='Dispatch',
            fields=[
                ('id', models.CharField(default=omnigent.core.ids.new_id, editable=False, max_length=32, primary_key=True, serialize=False)),
                ('index', models.PositiveIntegerField(default=0)),
                ('form', models.CharField(choices=[('send', 'Send'), ('task', 'Task'), ('background', 'Background'), ('subtask', 'Subtask'), ('subtasks', 'Subtasks'), ('tool', 'Tool')], max_length=10)),
                ('agent_name', models.TextField(help_text="Or the tool's.")),
                ('title', models.TextField(blank=True)),
                ('objective', models.TextField(blank=True)),
                ('state', models.CharField(choices=[('waiting', 'Waiting'), ('running', 'Running'), ('completed', 'Completed'), ('failed', 'Failed'), ('cancelled', 'Cancelled')], default='running', max_length=10)),
                ('result', models.TextField(blank=True, help_text='The answer, or the error.')),
                ('unread', models.BooleanField(default=False)),
                ('created_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('settled_at', models.DateTimeField(blank=True, null=True)),
                ('call', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='dispatches', to='sessions_app.call')),
                ('child', models.ForeignKey(blank=True, db_constraint=False, null=True, on_delete=django.db.models.deletion.DO_NOTHING, related_name='tasks', to='sessions_app.session')),
                ('parent', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='dispatches', to='sessions_app.session')),
                ('turn', models.OneToOneField(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to='sessions_app.turn')),
            ],
            options={
                'verbose_name_plural': 'dispatches',
            },
        ),
        migrations.AddField(
            model_name='call',
            name='turn',
            field=models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='calls', to='sessions_app.turn'),
        ),
        migrations.CreateModel(
            name='Usage',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('response_id', models.CharField(max_length=200)),
                ('agent_name', models.CharField(max_length=200)),
                ('provider', models.CharField(max_length=200)),
                ('model', models.TextField()),
                ('input_tokens', models.PositiveBigIntegerField(default=0, help_text='Cached ones included.')),
                ('output_tokens', models.PositiveBigIntegerField(default=0)),
                ('cache_read_tokens', models.PositiveBigIntegerField(default=0)),
                ('cache_write_tokens', models.PositiveBigIntegerField(default=0)),
                ('cost_usd', models.FloatField(blank=True, help_text='Empty: the price is unknown.', null=True)),
                ('started_at', models.DateTimeField()),
                ('finished_at', models.DateTimeField(default=django.utils.timezone.now)),
                ('root', models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name='tree_model_calls', to='sessions_app.session')),
                ('session', models.ForeignKey(db_constraint=False, on_delete=django.db.models.deletion.DO_NOTHING, related_name='model_calls', to='sessions_app.session')),
            ],
            options={
                'verbose_name_plural': 'usage',
            },
        ),
        migrations.AddConstraint(
            model_name='agent',
            constraint=models.UniqueConstraint(condition=models.Q(('owner', None)), fields=('name',), name='one_installed_per_name'),
        ),
        migrations.AddConstraint(
            model_name='agentversion',
            constraint=models.UniqueConstraint(fields=('agent', 'number'), name='one_per_number'),
        ),
        migrations.AddIndex(
            model_name='session',
            index=models.Index(fields=['owner', 'depth', 'created_at', 'id'], name='sessions_ap_owner_i_c76ada_idx'),
        ),
        migrations.AddIndex(
            model_name='session',
            index=models.Index(fields=['owner', 'depth', 'updated_at', 'id'], name='sessions_ap_owner_i_f1cbb2_idx'),
        ),
        migrations.AddIndex(
            model_name='session',
            index=models.Index(fields=['parent', 'created_at', 'id'], name='sessions_ap_parent__c8bd9a_idx'),
        ),
        migrations.AddConstraint(
            model_name='session',
            constraint=models.UniqueConstraint(condition=models.Q(('closed', False), ('parent__isnull', False)), fields=('parent', 'title'), name='one_open_child_per_title'),
        ),
        migrations.AddConstraint(
            model_name='ruling',
            constraint=models.UniqueConstraint(fields=('session', 'phase', 'subject'), name='judged_once'),
        ),
        migrations.AddConstraint(
            model_name='policy',
            constraint=models.UniqueConstraint(fields=('session', 'name'), name='one_policy_per_name'),
        ),
        migrations.AddConstraint(
            model_name='policy',
            constraint=models.UniqueConstraint(condition=models.Q(('session', None)), fields=('name',), name='one_server_policy_per_name'),
        ),
        migrations.AddIndex(
            model_name='item',
            index=models.Index(fields=['session', 'seq'], name='sessions_ap_session_18d432_idx'),
        ),
        migrations.AddConstraint(
            model_name='event',
            constraint=models.UniqueConstraint(fields=('root', 'number'), name='one_event_per_number'),
        ),
        migrations.AddConstraint(
            model_name='share',
            constraint=models.UniqueConstraint(fields=('root', 'user'), name='one_share_per_user'),
        ),
        migrations.AddConstraint(
            model_name='share',
            constraint=models.UniqueConstraint(condition=models.Q(('user', None)), fields=('root',), name='one_public_share'),
        ),
        migrations.AddConstraint(
            model_name='share',
            constraint=models.CheckConstraint(condition=models.Q(('level', 1), models.Q(('level__in', (2, 3)), ('user__isnull', False)), _connector='OR'), name='public_only_reads'),
        ),
        migrations.AddIndex(
            model_name='turn',
            index=models.Index(fields=['session', 'state'], name='sessions_ap_session_eae022_idx'),
        ),
        migrations.AddIndex(
            model_name='turn',
            index=models.Index(condition=models.Q(('due_at__isnull', False)), fields=['due_at'], name='turn_due'),
        ),
        migrations.AddConstraint(
            model_name='turn',
            constraint=models.UniqueConstraint(condition=models.Q(('background', False), ('finished_at', None)), fields=('session',), name='one_open_turn_per_session'),
        ),
        migrations.AddIndex(
            model_name='elicitation',
            index=models.Index(fields=['state', 'expires_at'], name='sessions_ap_state_f2d168_idx'),
        ),
        migrations.AddIndex(
            model_name='dispatch',
            index=models.Index(fields=['parent', 'state'], name='sessions_ap_parent__635c5c_idx'),
        ),
        migrations.AddIndex(
            model_name='dispatch',
            index=models.Index(condition=models.Q(('unread', True)), fields=['parent'], name='inbox'),
        ),
        migrations.AddConstraint(
            model_name='dispatch',
            constraint=models.UniqueConstraint(fields=('call', 'index'), name='one_dispatch_per_call_index'),
        ),
        migrations.AddConstraint(
            model_name='dispatch',
            constraint=models.UniqueConstraint(condition=models.Q(('state', 'running')), fields=('child',), name='one_task_per_child'),
        ),
        migrations.AddIndex(
            model_name='call',
            index=models.Index(fields=['turn', 'state'], name='sessions_ap_turn_id_e43a9b_idx'),
        ),
    ]
