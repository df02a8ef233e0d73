-- A dump of a database that marver 0.0.56 made, driven through its own interface with a script
-- for its agent. Only the paths are changed, to start with $ROOT.
PRAGMA foreign_keys = OFF;
PRAGMA user_version = 7;
BEGIN TRANSACTION;
CREATE TABLE events (
    id         INTEGER PRIMARY KEY,
    task_id    INTEGER REFERENCES tasks (id) ON DELETE CASCADE,
    kind       TEXT    NOT NULL,
    payload    TEXT    NOT NULL,
    created_at INTEGER NOT NULL
);
INSERT INTO "events" VALUES(1,1,'task.created','{"title":"Add a health endpoint"}',1798225034);
INSERT INTO "events" VALUES(2,1,'task.transition','{"blocked_kind":null,"blocked_reason":null,"failure_reason":null,"from":"queued","to":"running"}',1798225035);
INSERT INTO "events" VALUES(3,1,'hook.session-start','{"cwd":"$ROOT/marver/tasks/1","hook_event_name":"SessionStart","session_id":"0b9c1f6e-0000-4000-8000-000000000001"}',1798225035);
INSERT INTO "events" VALUES(4,1,'hook.stop','{"cwd":"$ROOT/marver/tasks/1","hook_event_name":"Stop","session_id":"0b9c1f6e-0000-4000-8000-000000000001"}',1798225035);
INSERT INTO "events" VALUES(5,1,'task.transition','{"blocked_kind":null,"blocked_reason":null,"failure_reason":null,"from":"running","to":"awaiting-review"}',1798225035);
INSERT INTO "events" VALUES(6,2,'task.created','{"title":"Rename the session cookie in both"}',1798225039);
INSERT INTO "events" VALUES(7,2,'task.transition','{"blocked_kind":null,"blocked_reason":null,"failure_reason":null,"from":"queued","to":"running"}',1798225039);
INSERT INTO "events" VALUES(8,2,'hook.session-start','{"cwd":"$ROOT/marver/tasks/2","hook_event_name":"SessionStart","session_id":"0b9c1f6e-0000-4000-8000-000000000002"}',1798225039);
INSERT INTO "events" VALUES(9,3,'task.created','{"title":"Upgrade the router"}',1798225043);
INSERT INTO "events" VALUES(10,3,'task.transition','{"blocked_kind":null,"blocked_reason":null,"failure_reason":null,"from":"queued","to":"running"}',1798225043);
INSERT INTO "events" VALUES(11,3,'hook.session-start','{"cwd":"$ROOT/marver/tasks/3","hook_event_name":"SessionStart","session_id":"0b9c1f6e-0000-4000-8000-000000000003"}',1798225043);
INSERT INTO "events" VALUES(12,3,'task.transition','{"blocked_kind":null,"blocked_reason":null,"failure_reason":"the agent''s tmux session is gone","from":"running","to":"failed"}',1798225043);
INSERT INTO "events" VALUES(13,4,'task.created','{"title":"Drop the old flag"}',1798225095);
INSERT INTO "events" VALUES(14,4,'task.transition','{"blocked_kind":null,"blocked_reason":null,"failure_reason":null,"from":"queued","to":"running"}',1798225095);
INSERT INTO "events" VALUES(15,4,'hook.session-start','{"cwd":"$ROOT/marver/tasks/4","hook_event_name":"SessionStart","session_id":"0b9c1f6e-0000-4000-8000-000000000004"}',1798225095);
INSERT INTO "events" VALUES(16,5,'task.created','{"title":"Speed up the tests"}',1798225098);
INSERT INTO "events" VALUES(17,5,'task.transition','{"blocked_kind":null,"blocked_reason":null,"failure_reason":null,"from":"queued","to":"cancelled"}',1798225101);
CREATE TABLE repos (
    id            INTEGER PRIMARY KEY,
    path          TEXT    NOT NULL UNIQUE,
    name          TEXT    NOT NULL,
    ignored       INTEGER NOT NULL DEFAULT 0 CHECK (ignored IN (0, 1)),
    discovered_at INTEGER NOT NULL,
    last_seen_at  INTEGER NOT NULL
, trusted_scripts TEXT);
INSERT INTO "repos" VALUES(1,'$ROOT/src/api','api',0,1798225029,1798225089,NULL);
INSERT INTO "repos" VALUES(2,'$ROOT/src/web','web',0,1798225029,1798225089,NULL);
CREATE TABLE task_repos (
    task_id       INTEGER NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    repo_id       INTEGER NOT NULL REFERENCES repos (id) ON DELETE RESTRICT,
    worktree_path TEXT    UNIQUE,
    branch        TEXT,
    base_ref      TEXT,
    PRIMARY KEY (task_id, repo_id),
    CHECK ((worktree_path IS NULL AND branch IS NULL AND base_ref IS NULL)
        OR (worktree_path IS NOT NULL AND branch IS NOT NULL AND base_ref IS NOT NULL))
);
INSERT INTO "task_repos" VALUES(1,1,'$ROOT/marver/tasks/1/api','marver/1-add-a-health-endpoint','main');
INSERT INTO "task_repos" VALUES(2,1,'$ROOT/marver/tasks/2/api','marver/2-rename-the-session-cookie-in-both','main');
INSERT INTO "task_repos" VALUES(2,2,'$ROOT/marver/tasks/2/web','marver/2-rename-the-session-cookie-in-both','main');
INSERT INTO "task_repos" VALUES(3,1,'$ROOT/marver/tasks/3/api','marver/3-upgrade-the-router','main');
INSERT INTO "task_repos" VALUES(4,1,'$ROOT/marver/tasks/4/api','marver/4-drop-the-old-flag','main');
INSERT INTO "task_repos" VALUES(5,1,NULL,NULL,NULL);
CREATE TABLE "tasks" (
    id             INTEGER PRIMARY KEY,
    title          TEXT    NOT NULL,
    prompt         TEXT    NOT NULL,
    state          TEXT    NOT NULL
                   CHECK (state IN ('queued', 'running', 'blocked',
                                    'awaiting-review', 'paused', 'committed',
                                    'failed', 'cancelled')),
    blocked_kind   TEXT
                   CHECK (blocked_kind IS NULL
                          OR blocked_kind IN ('permission-prompt', 'question', 'silence')),
    blocked_reason TEXT,
    failure_reason TEXT,
    workspace_dir  TEXT    NOT NULL,
    session_name   TEXT,
    created_at     INTEGER NOT NULL,
    updated_at     INTEGER NOT NULL, model TEXT, context_tokens INTEGER, output_tokens INTEGER, transcript_offset INTEGER NOT NULL DEFAULT 0, transcript_path TEXT, archived_at INTEGER, harness TEXT, agent_session TEXT,
    CHECK (state = 'blocked'
           OR (blocked_kind IS NULL AND blocked_reason IS NULL)),
    CHECK (state <> 'blocked' OR blocked_kind IS NOT NULL),
    CHECK (state = 'failed' OR failure_reason IS NULL),
    CHECK (state <> 'failed' OR failure_reason IS NOT NULL)
);
INSERT INTO "tasks" VALUES(1,'Add a health endpoint','Add a health endpoint','awaiting-review',NULL,NULL,NULL,'$ROOT/marver/tasks/1','marver-f3f88f-1',1798225034,1798225035,NULL,NULL,NULL,0,NULL,NULL,NULL,'0b9c1f6e-0000-4000-8000-000000000001');
INSERT INTO "tasks" VALUES(2,'Rename the session cookie in both','Rename the session cookie in both','running',NULL,NULL,NULL,'$ROOT/marver/tasks/2','marver-f3f88f-2',1798225039,1798225039,NULL,NULL,NULL,0,NULL,NULL,NULL,'0b9c1f6e-0000-4000-8000-000000000002');
INSERT INTO "tasks" VALUES(3,'Upgrade the router','Upgrade the router','failed',NULL,NULL,'the agent''s tmux session is gone','$ROOT/marver/tasks/3',NULL,1798225043,1798225043,NULL,NULL,NULL,0,NULL,NULL,NULL,'0b9c1f6e-0000-4000-8000-000000000003');
INSERT INTO "tasks" VALUES(4,'Drop the old flag','Drop the old flag','running',NULL,NULL,NULL,'$ROOT/marver/tasks/4','marver-f3f88f-4',1798225095,1798225095,NULL,NULL,NULL,0,NULL,NULL,NULL,'0b9c1f6e-0000-4000-8000-000000000004');
INSERT INTO "tasks" VALUES(5,'Speed up the tests','Speed up the tests','cancelled',NULL,NULL,NULL,'$ROOT/marver/tasks/5',NULL,1798225098,1798225101,NULL,NULL,NULL,0,NULL,NULL,NULL,NULL);
CREATE TABLE todos (
    id         INTEGER PRIMARY KEY,
    task_id    INTEGER REFERENCES tasks (id) ON DELETE CASCADE,
    text       TEXT    NOT NULL CHECK (length(trim(text)) > 0),
    done       INTEGER NOT NULL DEFAULT 0 CHECK (done IN (0, 1)),
    created_at INTEGER NOT NULL
);
INSERT INTO "todos" VALUES(1,1,'Document the new route',0,1798225049);
INSERT INTO "todos" VALUES(2,NULL,'Try the new linter',0,1798225050);
INSERT INTO "todos" VALUES(3,NULL,'Read the changelog',1,1798225052);
CREATE INDEX repos_last_seen_idx ON repos (last_seen_at);
CREATE INDEX task_repos_repo_idx ON task_repos (repo_id);
CREATE INDEX events_task_idx ON events (task_id, id);
CREATE INDEX events_kind_idx ON events (kind, id);
CREATE INDEX tasks_state_idx ON tasks (state, id);
CREATE INDEX todos_scope_idx ON todos (task_id, id);
CREATE INDEX tasks_archived_idx ON tasks (archived_at, id);
COMMIT;
