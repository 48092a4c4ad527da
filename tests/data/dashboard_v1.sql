-- A dashboard.db as edgeguard 0.1.0 wrote it: two minutes of two simulated devices.
BEGIN TRANSACTION;
CREATE TABLE devices (name TEXT PRIMARY KEY, known TEXT NOT NULL);
INSERT INTO "devices" VALUES('a','{"first_heard_unix_s":1772323200.0,"status":{"state":"degraded","ts":"2026-03-01T00:01:00.000+00:00","reason":"lighter_model","message":"Inspecting with the lighter model light.","cameras":{"top":{"state":"degraded","reason":"lighter_model"}},"model":"light","models":["heavy","light"],"rung":1,"provider":"tensorrt","commands":["restart_worker","hold_model","release_model","snapshot","line_stopped","line_running"],"anomalies":[],"notes":["This device is simulated."],"product":"wafer-300","version":"0.1.0","clock_synced":true},"since_unix_s":1772323260.0,"action":{"unix_s":1772323260.0,"message":"Switched from heavy to light because P95 was 84 ms."},"alarm":{"unix_s":1772323320.0,"message":"The disk is full."},"step_s":5.0}');
INSERT INTO "devices" VALUES('dead','{"first_heard_unix_s":1772323200.0,"status":{"state":"offline","ts":"2026-03-01T00:00:00.000+00:00","reason":"connection_lost","message":"The device went away without saying why.","cameras":{"top":{"state":"offline","reason":"connection_lost"}},"model":null,"models":["heavy","light"],"rung":null,"provider":"tensorrt","commands":["restart_worker","hold_model","release_model","snapshot","line_stopped","line_running"],"anomalies":[],"notes":["This device is simulated."],"product":"wafer-300","version":"0.1.0","clock_synced":true},"since_unix_s":1772323200.0,"action":null,"alarm":null,"step_s":0.0}');
CREATE TABLE events (
    position INTEGER PRIMARY KEY, device TEXT NOT NULL, id TEXT NOT NULL, json TEXT NOT NULL,
    UNIQUE (device, id)
);
INSERT INTO "events" VALUES(1,'a','5f609447-aa80-467a-8971-97538d72ff91','{"id": "5f609447-aa80-467a-8971-97538d72ff91", "kind": "model_switched", "severity": "warning", "message": "Switched from heavy to light because P95 was 84 ms.", "data": {"from": "heavy", "to": "light", "reason": "latency", "evidence": {"latency_p95_ms": 84}}, "unix_s": 1772323260.0}');
INSERT INTO "events" VALUES(2,'a','7250d002-9514-48d2-9bbe-c6961d246caf','{"id": "7250d002-9514-48d2-9bbe-c6961d246caf", "kind": "alarm", "severity": "critical", "message": "The disk is full.", "data": {"reason": "disk_full"}, "unix_s": 1772323320.0}');
CREATE TABLE identity (client_id TEXT NOT NULL);
INSERT INTO "identity" VALUES('edgeguard-dashboard-8c4c0c666420');
CREATE TABLE minutes (
    minute INTEGER, device TEXT, opened_s REAL, worst TEXT NOT NULL, spans TEXT NOT NULL,
    PRIMARY KEY (minute, device, opened_s)
) WITHOUT ROWID;
INSERT INTO "minutes" VALUES(29538720,'a',1772323200.0,'[1772323255,29.3,36.847,48.934,29.74,29.74,1102628072.0,66.5]','[[1772323200,1772323255,"inspected",null,1651,0,0]]');
INSERT INTO "minutes" VALUES(29538721,'a',1772323260.0,'[1772323315,28.559,35.89,45.786,29.81,29.81,1103720736.0,65.2]','[[1772323255,1772323260,"inspected",null,151,0,0],[1772323260,1772323315,"lighter_model",null,1654,1652,0]]');
INSERT INTO "minutes" VALUES(29538722,'a',1772323320.0,'[1772323320,16.754,20.892,26.104,29.99,29.99,1100890078.0,38.5]','[[1772323315,1772323320,"lighter_model",null,150,150,0]]');
CREATE INDEX events_in_order ON events (device, position);
COMMIT;
PRAGMA user_version = 1;
