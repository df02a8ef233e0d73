-- What agent-dealer 1.x adds to the tables of 0.x, before its cutover is run.
ALTER TABLE agents ADD default_model TEXT;
ALTER TABLE runs ADD agent_id TEXT DEFAULT 'deleted';
ALTER TABLE runs ADD execute_model TEXT;
ALTER TABLE artifacts ADD issue_id TEXT;
ALTER TABLE artifacts ADD worker_session_id TEXT;
CREATE TABLE issues (
    id TEXT PRIMARY KEY, external_label TEXT, title TEXT NOT NULL, description TEXT,
    repo TEXT DEFAULT '$ROOT/repo', base_branch TEXT DEFAULT 'main', status TEXT NOT NULL,
    developer_agent_id TEXT DEFAULT 'ada', branch TEXT, pr_url TEXT, auto_merge INTEGER DEFAULT 1,
    created_at TEXT NOT NULL, updated_at TEXT
);
CREATE TABLE worker_sessions (
    id TEXT PRIMARY KEY, issue_id TEXT NOT NULL, role TEXT NOT NULL, runtime TEXT, model TEXT,
    budget_json TEXT, worktree_path TEXT, status TEXT NOT NULL, session_ref TEXT,
    metadata_json TEXT, profile_snapshot_json TEXT, created_at TEXT NOT NULL
);
CREATE TABLE workflow_events (id TEXT PRIMARY KEY, issue_id TEXT, type TEXT, payload_json TEXT, ts TEXT);
CREATE TABLE human_actions (
    id TEXT PRIMARY KEY, issue_id TEXT, run_id TEXT, action_type TEXT, reason TEXT, question TEXT, status TEXT
);
CREATE TABLE usage_events (
    id TEXT PRIMARY KEY, issue_id TEXT, worker_session_id TEXT, tokens_in INTEGER, tokens_out INTEGER, cost_usd REAL
);

UPDATE agents SET default_model = 'usual';
INSERT INTO issues (id, title, status, branch, created_at) VALUES
    ('i1', 'In review', 'final_review', NULL, '2026-01-01T00:00:00.000Z'),
    ('i2', 'Exhausted', 'needs_human', 'exhausted', '2026-01-02T00:00:00.000Z'),
    ('i3', 'Scope', 'needs_human', NULL, '2026-01-03T00:00:00.000Z'),
    ('i4', 'Draft', 'ready', NULL, '2026-01-04T00:00:00.000Z'),
    ('i5', 'Closed', 'closed', 'gone', '2026-01-05T00:00:00.000Z');
UPDATE issues SET external_label = 'ENG-7', developer_agent_id = 'deleted' WHERE id = 'i1';
UPDATE issues SET repo = 'github.com/acme/app' WHERE id = 'i4';
INSERT INTO worker_sessions VALUES
    ('s1', 'i1', 'developer', 'claude_code', 'big', '{"maxBudgetUsd": 3}', '$ROOT/dealer/worktrees/s1-developer', 'done', 'talk-1', NULL, NULL, '2026-01-01T01:00:00.000Z'),
    ('s2', 'i1', 'reviewer', NULL, NULL, NULL, NULL, 'done', NULL, NULL, '{"runtime": "codex_local", "model": "keen", "budgetJson": "{\"maxTurns\": 5}"}', '2026-01-01T02:00:00.000Z'),
    ('s3', 'i2', 'developer', 'muse_code', 'odd', NULL, '$ROOT/dealer/worktrees/removed', 'timed_out', 'talk-3', NULL, NULL, '2026-01-02T01:00:00.000Z');
INSERT INTO usage_events VALUES ('u1', 'i1', 's1', 1000, 100, 4.0), ('u2', 'i1', 's2', 500, NULL, NULL);
INSERT INTO workflow_events VALUES ('w1', 'i1', 'branch.pushed', NULL, '2026-01-01T01:30:00.000Z');
INSERT INTO artifacts (id, issue_id, kind, content_json) VALUES ('b1', 'i1', 'implementation_conclusion', '{"text": "It is built."}');
INSERT INTO human_actions VALUES
    ('h1', 'i1', NULL, 'final_review', 'Approved', 'Merge?', 'open'),
    ('h2', 'i2', NULL, 'attempts_exhausted', 'It timed out thrice.', 'Retry?', 'open'),
    ('h3', 'i3', NULL, 'product_scope_decision', 'Unclear', 'Mobile too?', 'open'),
    ('h4', 'i3', NULL, 'policy_escalation', 'Old', 'Resume?', 'resolved');
