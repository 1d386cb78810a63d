BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0011');
CREATE TABLE alert_settings (
	id INTEGER NOT NULL, 
	grace_s INTEGER NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE alerts (
	id INTEGER NOT NULL, 
	device_id INTEGER NOT NULL, 
	incident BIGINT NOT NULL, 
	rule TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	fired_at BIGINT NOT NULL, 
	resolved_at BIGINT, 
	estimated BOOLEAN NOT NULL, 
	message TEXT NOT NULL, 
	advice TEXT NOT NULL, 
	inputs JSON NOT NULL, 
	causes JSON NOT NULL, 
	start_known BOOLEAN NOT NULL, 
	by_cloud BOOLEAN NOT NULL, 
	acknowledged_at BIGINT, 
	acknowledged_by TEXT NOT NULL, by_agent BOOLEAN DEFAULT 0 NOT NULL, verdict BOOLEAN, verdict_at BIGINT, verdict_by TEXT DEFAULT '' NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(device_id) REFERENCES machines (id), 
	CONSTRAINT one_alert_per_incident UNIQUE (device_id, incident)
);
INSERT INTO "alerts" VALUES(1,2,1,'hot','critical',1800000006000000000,NULL,0,'serial > 3','','{}','[]',1,0,NULL,'',0,NULL,NULL,'');
CREATE TABLE audit_log (
	id INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	author TEXT NOT NULL, 
	action TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	detail TEXT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE channels (
	id INTEGER NOT NULL, 
	device_id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(device_id) REFERENCES machines (id), 
	CONSTRAINT one_channel_per_name UNIQUE (device_id, name)
);
CREATE TABLE chunks (
	id INTEGER NOT NULL, 
	stream_id INTEGER NOT NULL, 
	first_time BIGINT NOT NULL, 
	last_time BIGINT NOT NULL, 
	rows INTEGER NOT NULL, 
	estimated BOOLEAN NOT NULL, 
	stage INTEGER NOT NULL, 
	body BLOB NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(stream_id) REFERENCES streams (id)
);
INSERT INTO "chunks" VALUES(1,1,1800000006000000000,1800000006000000000,16,0,0,X'01E2CE122F6C0000000000000000000000000000000001295DCFB27092C41C70636F21030004040401040F000000100000E0A5CABF13D7C7040000C45570636F21030004040401060F0000103104800100000000000800020200000000004000080000000000000002200000000000000010803E00000000000000809B0D49020000000000000000FF010000000000000000');
CREATE TABLE commands (
	id BIGINT NOT NULL, 
	device_id INTEGER NOT NULL, 
	action TEXT NOT NULL, 
	target TEXT NOT NULL, 
	level DOUBLE NOT NULL, 
	hold_s DOUBLE, 
	author TEXT NOT NULL, 
	created BIGINT NOT NULL, 
	expires BIGINT NOT NULL, 
	state TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(device_id) REFERENCES machines (id)
);
CREATE TABLE config_versions (
	id INTEGER NOT NULL, 
	device_id INTEGER, 
	tag TEXT, 
	version INTEGER NOT NULL, 
	toml TEXT NOT NULL, 
	author TEXT NOT NULL, 
	created BIGINT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(device_id) REFERENCES machines (id)
);
CREATE TABLE credentials (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	digest BLOB NOT NULL, 
	kind TEXT NOT NULL, 
	label TEXT NOT NULL, 
	role INTEGER NOT NULL, 
	user_id INTEGER, 
	parent_id INTEGER, 
	created BIGINT NOT NULL, 
	expires BIGINT, 
	used BIGINT, 
	UNIQUE (digest), 
	FOREIGN KEY(user_id) REFERENCES users (id) ON DELETE CASCADE, 
	FOREIGN KEY(parent_id) REFERENCES credentials (id) ON DELETE CASCADE
);
CREATE TABLE former_sites (
	device_id INTEGER NOT NULL, 
	gateway_id INTEGER NOT NULL, 
	PRIMARY KEY (device_id, gateway_id), 
	FOREIGN KEY(device_id) REFERENCES machines (id), 
	FOREIGN KEY(gateway_id) REFERENCES machines (id)
);
CREATE TABLE input_reports (
	device_id INTEGER NOT NULL, 
	model TEXT NOT NULL, 
	report BLOB NOT NULL, 
	PRIMARY KEY (device_id, model), 
	FOREIGN KEY(device_id) REFERENCES machines (id) ON DELETE CASCADE
);
CREATE TABLE join_tokens (
	digest BLOB NOT NULL, 
	machine_id INTEGER NOT NULL, 
	gateway_id INTEGER, 
	expires BIGINT NOT NULL, 
	used_by TEXT, 
	PRIMARY KEY (digest), 
	FOREIGN KEY(gateway_id) REFERENCES machines (id), 
	FOREIGN KEY(machine_id) REFERENCES machines (id)
);
CREATE TABLE labels (
	id INTEGER NOT NULL, 
	device_id INTEGER NOT NULL, 
	first_time BIGINT NOT NULL, 
	last_time BIGINT NOT NULL, 
	label TEXT NOT NULL, 
	fault BOOLEAN NOT NULL, 
	author TEXT NOT NULL, 
	created BIGINT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(device_id) REFERENCES machines (id)
);
CREATE TABLE link_days (
	gateway_id INTEGER NOT NULL, 
	day INTEGER NOT NULL, 
	sent BIGINT NOT NULL, 
	received BIGINT NOT NULL, 
	PRIMARY KEY (gateway_id, day), 
	FOREIGN KEY(gateway_id) REFERENCES machines (id) ON DELETE CASCADE
);
CREATE TABLE local_configs (
	device_id INTEGER NOT NULL, 
	toml TEXT NOT NULL, 
	PRIMARY KEY (device_id), 
	FOREIGN KEY(device_id) REFERENCES machines (id)
);
CREATE TABLE machines (
	id INTEGER NOT NULL, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	gateway_id INTEGER, 
	verifier TEXT, 
	online_until BIGINT NOT NULL, 
	seen_at BIGINT, 
	health BLOB, 
	clash BOOLEAN NOT NULL, 
	entrance BLOB, revoked_at BIGINT, config_version TEXT DEFAULT '' NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(gateway_id) REFERENCES machines (id), 
	UNIQUE ("key"), 
	CONSTRAINT one_machine_per_name UNIQUE (kind, name)
);
INSERT INTO "machines" VALUES(1,'gateway','plant','g1',NULL,NULL,0,NULL,NULL,0,NULL,NULL,'');
INSERT INTO "machines" VALUES(2,'device','pump','d1',1,NULL,0,NULL,NULL,0,NULL,NULL,'');
CREATE TABLE model_pieces (
	digest TEXT NOT NULL, 
	part TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (digest, part, number), 
	FOREIGN KEY(digest) REFERENCES model_versions (digest) ON DELETE CASCADE
);
CREATE TABLE model_versions (
	digest TEXT NOT NULL, 
	name TEXT NOT NULL, 
	author TEXT NOT NULL, 
	created BIGINT NOT NULL, 
	size_bytes INTEGER NOT NULL, 
	has_report BOOLEAN NOT NULL, 
	summary JSON NOT NULL, 
	device_id INTEGER, 
	channels JSON NOT NULL, 
	first_time BIGINT, 
	last_time BIGINT, 
	settings JSON NOT NULL, 
	PRIMARY KEY (digest), 
	FOREIGN KEY(device_id) REFERENCES machines (id)
);
CREATE TABLE mutes (
	id INTEGER NOT NULL, 
	machine_id INTEGER, 
	tag TEXT NOT NULL, 
	rule TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	author TEXT NOT NULL, 
	starts BIGINT NOT NULL, 
	ends BIGINT, 
	weekly JSON, 
	PRIMARY KEY (id), 
	FOREIGN KEY(machine_id) REFERENCES machines (id) ON DELETE CASCADE
);
CREATE TABLE notices (
	id INTEGER NOT NULL, 
	device_id INTEGER NOT NULL, 
	time BIGINT NOT NULL, 
	message TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(device_id) REFERENCES machines (id)
);
CREATE TABLE notification_targets (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	service TEXT NOT NULL, 
	url TEXT NOT NULL, 
	min_severity TEXT NOT NULL, 
	error TEXT NOT NULL, 
	all_clear BOOLEAN NOT NULL, 
	failures INTEGER NOT NULL, 
	retry_at BIGINT NOT NULL, 
	claimed_until BIGINT NOT NULL, 
	sent_at BIGINT, 
	PRIMARY KEY (id), 
	UNIQUE (name)
);
CREATE TABLE notifications (
	alert_id INTEGER NOT NULL, 
	target_id INTEGER NOT NULL, 
	queued BIGINT NOT NULL, 
	state TEXT NOT NULL, 
	due BIGINT, 
	sent_at BIGINT, 
	PRIMARY KEY (alert_id, target_id), 
	FOREIGN KEY(alert_id) REFERENCES alerts (id) ON DELETE CASCADE, 
	FOREIGN KEY(target_id) REFERENCES notification_targets (id) ON DELETE CASCADE
);
CREATE TABLE retention (
	id INTEGER NOT NULL, 
	raw_days INTEGER, 
	rollup_days INTEGER, 
	pruned_before BIGINT, 
	PRIMARY KEY (id)
);
INSERT INTO "retention" VALUES(1,NULL,NULL,NULL);
CREATE TABLE retrainings (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	device_id INTEGER, 
	tag TEXT NOT NULL, 
	every_s BIGINT NOT NULL, 
	look_back_s BIGINT NOT NULL, 
	due BIGINT NOT NULL, 
	training_id INTEGER, 
	author TEXT NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(device_id) REFERENCES machines (id), 
	FOREIGN KEY(training_id) REFERENCES trainings (id)
);
CREATE TABLE rollout_steps (
	rollout_id INTEGER NOT NULL, 
	device_id INTEGER NOT NULL, 
	digest TEXT NOT NULL, 
	trial_windows BIGINT NOT NULL, 
	state TEXT NOT NULL, 
	since BIGINT NOT NULL, 
	canary BOOLEAN NOT NULL, 
	proven BOOLEAN NOT NULL, 
	reason TEXT NOT NULL, 
	shadow_trial JSON, 
	active_trial JSON, 
	PRIMARY KEY (rollout_id, device_id), 
	FOREIGN KEY(rollout_id) REFERENCES rollouts (id) ON DELETE CASCADE, 
	FOREIGN KEY(device_id) REFERENCES machines (id) ON DELETE CASCADE
);
CREATE TABLE rollouts (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	author TEXT NOT NULL, 
	created BIGINT NOT NULL, 
	attempt BIGINT NOT NULL, 
	inputs JSON NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE rollups (
	channel_id INTEGER NOT NULL, 
	span_s INTEGER NOT NULL, 
	start_s BIGINT NOT NULL, 
	count BIGINT NOT NULL, 
	min DOUBLE NOT NULL, 
	sum DOUBLE, 
	max DOUBLE NOT NULL, 
	PRIMARY KEY (channel_id, span_s, start_s), 
	FOREIGN KEY(channel_id) REFERENCES channels (id)
)
 WITHOUT ROWID

;
CREATE TABLE shared_secrets (
	name TEXT NOT NULL, 
	content BLOB NOT NULL, 
	PRIMARY KEY (name)
);
CREATE TABLE site_rules (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	device_id INTEGER, 
	tag TEXT NOT NULL, 
	"when" TEXT NOT NULL, 
	clear TEXT NOT NULL, 
	severity TEXT NOT NULL, 
	advice TEXT NOT NULL, 
	for_s DOUBLE NOT NULL, 
	clear_for_s DOUBLE NOT NULL, 
	enabled BOOLEAN NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (name), 
	FOREIGN KEY(device_id) REFERENCES machines (id) ON DELETE CASCADE
);
CREATE TABLE sites (
	gateway_id INTEGER NOT NULL, 
	report BLOB, 
	reported_at BIGINT, 
	watched_until BIGINT, 
	PRIMARY KEY (gateway_id), 
	FOREIGN KEY(gateway_id) REFERENCES machines (id) ON DELETE CASCADE
);
CREATE TABLE streams (
	id INTEGER NOT NULL, 
	device_id INTEGER NOT NULL, 
	layout_id BIGINT NOT NULL, 
	layout BLOB NOT NULL, 
	first_time BIGINT NOT NULL, 
	last_time BIGINT NOT NULL, 
	latest BLOB NOT NULL, finest_span_s INTEGER DEFAULT '60' NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(device_id) REFERENCES machines (id), 
	CONSTRAINT one_stream_per_layout UNIQUE (device_id, layout_id)
);
INSERT INTO "streams" VALUES(1,2,7860124174272925474,X'919181A46E616D65A673657269616C',1800000006000000000,1800000006000000000,X'00BC54F977E2FA180000000000002E40',900);
CREATE TABLE tags (
	machine_id INTEGER NOT NULL, 
	tag TEXT NOT NULL, 
	PRIMARY KEY (machine_id, tag), 
	FOREIGN KEY(machine_id) REFERENCES machines (id)
);
CREATE TABLE tallies (
	device_id INTEGER NOT NULL, 
	run BIGINT NOT NULL, 
	layout_id BIGINT NOT NULL, 
	ranges BLOB NOT NULL, 
	missing BIGINT NOT NULL, 
	shed BIGINT NOT NULL, 
	ended INTEGER NOT NULL, 
	last_time BIGINT, 
	PRIMARY KEY (device_id, run, layout_id), 
	FOREIGN KEY(device_id) REFERENCES machines (id)
)
 WITHOUT ROWID

;
INSERT INTO "tallies" VALUES(2,1532522376885309593,0,X'94920002900001',0,0,0,1800000005000000000);
INSERT INTO "tallies" VALUES(2,1532522376885309593,7860124174272925474,X'94920010900001',0,0,0,1800000006000000000);
CREATE TABLE training_steps (
	training_id INTEGER NOT NULL, 
	device_id INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	progress DOUBLE NOT NULL, 
	reason TEXT NOT NULL, 
	notes JSON NOT NULL, 
	digest TEXT, 
	PRIMARY KEY (training_id, device_id), 
	FOREIGN KEY(training_id) REFERENCES trainings (id), 
	FOREIGN KEY(device_id) REFERENCES machines (id)
);
CREATE TABLE trainings (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	recipe JSON NOT NULL, 
	first_time BIGINT NOT NULL, 
	last_time BIGINT NOT NULL, 
	deploy BOOLEAN NOT NULL, 
	retraining_id INTEGER, 
	author TEXT NOT NULL, 
	created BIGINT NOT NULL, 
	finished BIGINT, 
	rollout_id INTEGER, 
	PRIMARY KEY (id)
);
CREATE TABLE upgrade_steps (
	upgrade_id INTEGER NOT NULL, 
	machine_id INTEGER NOT NULL, 
	state TEXT NOT NULL, 
	first BOOLEAN NOT NULL, 
	reason TEXT NOT NULL, 
	PRIMARY KEY (upgrade_id, machine_id), 
	FOREIGN KEY(upgrade_id) REFERENCES upgrades (id) ON DELETE CASCADE, 
	FOREIGN KEY(machine_id) REFERENCES machines (id) ON DELETE CASCADE
);
CREATE TABLE upgrades (
	id INTEGER NOT NULL, 
	version TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	author TEXT NOT NULL, 
	created BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE users (
	id INTEGER NOT NULL, 
	name TEXT NOT NULL, 
	role INTEGER NOT NULL, 
	password TEXT NOT NULL, 
	created BIGINT NOT NULL, 
	PRIMARY KEY (id), 
	UNIQUE (name)
);
CREATE INDEX ix_machines_gateway_id ON machines (gateway_id);
CREATE INDEX alerts_by_time ON alerts (fired_at);
CREATE INDEX commands_by_device ON commands (device_id, created);
CREATE INDEX ix_notices_device_id ON notices (device_id);
CREATE INDEX chunks_by_time ON chunks (stage, stream_id, last_time, first_time, rows, estimated);
CREATE INDEX ix_credentials_parent_id ON credentials (parent_id);
CREATE INDEX ix_credentials_user_id ON credentials (user_id);
CREATE INDEX ix_tags_tag ON tags (tag);
CREATE INDEX ix_config_versions_tag ON config_versions (tag);
CREATE INDEX ix_config_versions_device_id ON config_versions (device_id);
CREATE INDEX notifications_by_due ON notifications (target_id, due);
CREATE INDEX ix_upgrade_steps_state ON upgrade_steps (state);
CREATE INDEX model_versions_by_time ON model_versions (created);
CREATE INDEX ix_rollout_steps_digest ON rollout_steps (digest);
CREATE INDEX ix_rollout_steps_state ON rollout_steps (state);
CREATE INDEX rollout_steps_by_device ON rollout_steps (device_id, state);
CREATE INDEX labels_by_time ON labels (device_id, first_time);
CREATE INDEX ix_trainings_finished ON trainings (finished);
CREATE INDEX ix_training_steps_state ON training_steps (state);
CREATE INDEX tallies_unsettled ON tallies (device_id, run, ended, missing, shed, last_time) WHERE (missing > 0 OR ended = 0);
CREATE INDEX alerts_by_end ON alerts (resolved_at, device_id);
CREATE INDEX alerts_by_device ON alerts (device_id, fired_at);
CREATE INDEX alerts_by_rule ON alerts (rule, fired_at);
DELETE FROM "sqlite_sequence";
COMMIT;
