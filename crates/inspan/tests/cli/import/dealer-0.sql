-- agent-dealer's tables as early 0.1 has them, without the columns that later versions add.
CREATE TABLE agents (id TEXT PRIMARY KEY, name TEXT NOT NULL, runtime TEXT NOT NULL);
CREATE TABLE runs (
    id TEXT PRIMARY KEY, source TEXT DEFAULT 'manual', title TEXT NOT NULL, description TEXT,
    repo TEXT DEFAULT '$ROOT/repo', runtime TEXT DEFAULT 'claude_code', status TEXT NOT NULL,
    lineage_id TEXT, acceptance_criteria TEXT, budget_json TEXT, created_at TEXT NOT NULL,
    updated_at TEXT DEFAULT '2026-03-09T00:00:00.000Z'
);
CREATE TABLE artifacts (
    id TEXT PRIMARY KEY, run_id TEXT, kind TEXT NOT NULL, content_json TEXT, blob_path TEXT,
    author TEXT DEFAULT 'agent', created_at TEXT DEFAULT '2026-03-02T00:00:00.000Z'
);
CREATE TABLE events (id TEXT PRIMARY KEY, run_id TEXT, type TEXT, payload_json TEXT, ts TEXT);
CREATE TABLE approval_gates (id TEXT PRIMARY KEY, run_id TEXT, action_type TEXT, status TEXT);

INSERT INTO agents VALUES ('ada', 'Ada', 'claude_code');
INSERT INTO runs (id, title, status, lineage_id, budget_json, created_at) VALUES
    ('r1', 'Old title', 'cancelled', NULL, '{"maxTurns": 9, "maxBudgetUsd": 1.5}', '2026-03-01T00:00:00.000Z'),
    ('r2', 'Retried', 'review', 'r1', '{"plan": {"maxTurns": 1}, "execute": {"maxBudgetUsd": 2}}', '2026-03-02T00:00:00.000Z'),
    ('r3', 'Failed', 'failed', NULL, NULL, '2026-03-03T00:00:00.000Z'),
    ('r4', 'Finished', 'done', 'r4', NULL, '2026-03-04T00:00:00.000Z'),
    ('r5', 'Planning', 'plan_pending', NULL, NULL, '2026-03-05T00:00:00.000Z');
UPDATE runs SET runtime = 'codex_local' WHERE id = 'r1';
UPDATE runs SET runtime = 'cursor_local', description = 'In detail.', acceptance_criteria = '- [ ] It works' WHERE id = 'r3';
UPDATE runs SET repo = NULL WHERE id = 'r4';
INSERT INTO artifacts (id, run_id, kind, content_json, blob_path) VALUES
    ('a1', 'r1', 'usage', '{"totalCostUsd": 0.25, "inputTokens": 100, "outputTokens": 10}', NULL),
    ('a2', 'r2', 'usage', '{"totalCostUsd": 0.5, "inputTokens": 200}', NULL),
    ('a3', 'r2', 'execution_result', '{"exitCode": 0, "resultText": "All done."}', NULL),
    ('a4', 'r2', 'deliverable', NULL, '$ROOT/dealer/.temporal/output/report.md'),
    ('a5', 'r2', 'deliverable', NULL, '$ROOT/dealer/.temporal/../.env'),
    ('a6', 'r5', 'plan_triage', '{"questions": [{"question": "Which?", "options": [{"label": "This"}, {"label": "That"}]}]}', NULL);
INSERT INTO events VALUES
    ('e1', 'r1', 'run.created', '{"status": "queued"}', '2026-03-01T00:00:00.000Z'),
    ('e2', 'r2', 'run.status_changed', '{"from": "running", "to": "review"}', '2026-03-02T01:00:00.000Z');
