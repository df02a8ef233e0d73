-- agent-dealer's cutover, for the lineage of r1 alone.
INSERT INTO issues (id, title, status, created_at) VALUES ('m1', 'Retried', 'final_review', '2026-03-01T00:00:00.000Z');
INSERT INTO worker_sessions (id, issue_id, role, runtime, status, metadata_json, created_at)
    SELECT 'legacy-' || id, 'm1', 'legacy', runtime, 'done', json_object('legacyRunId', id), created_at
    FROM runs WHERE id IN ('r1', 'r2');
UPDATE artifacts SET issue_id = 'm1', worker_session_id = 'legacy-' || run_id WHERE run_id IN ('r1', 'r2');
DELETE FROM artifacts WHERE issue_id IS NULL;
ALTER TABLE runs RENAME TO legacy_v0_runs;
ALTER TABLE events RENAME TO legacy_v0_events;
ALTER TABLE approval_gates RENAME TO legacy_v0_approval_gates;
