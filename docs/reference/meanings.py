"""What each code means. The generator fails on a code that has no entry."""

from edgeguard.reporting.codes import BECAUSE

STATES = {
    "offline": "Stopped, or the will",
    "starting": "No result yet",
    "healthy": "The best model, every camera on its pins, keeping up",
    "degraded": "Inspecting, but on a lighter rung or the CPU, off-pin, missing frames, or short of a camera",
    "not_inspecting": "No camera or no model works",
    "idle": "The line was declared stopped, or is in maintenance",
}
REASONS = {code: text[0].upper() + text[1:] for code, text in BECAUSE.items()} | {
    "stopped": "The service was told to stop",
    "connection_lost": "The will: the device, the service or the network has gone",
    "loading": "The model is loading",
    "opening": "A camera is opening",
    "lighter_model": "A rung below the best is running",
    "provider_fallback": "The model runs on a slower provider than the best or the pinned one",
    "line_stopped": "The command `line_stopped` is in force",
    "maintenance": "The command `maintenance` is in force",
}
REMEDY_REASONS = {
    "start": "The service was starting",
    "latency": "P95 was over its limit",
    "memory": "The worker was over its memory limit or about to be, or was slowed by its leak",
    "recovered": "The better model was due for another trial",
    "failed": "A model would not load, was off its pin, or kept failing",
    "crash": "The worker died, or gave an unusable answer",
    "hang": "The worker gave no answer within `timeout`",
    "descriptors": "The worker was running out of file descriptors",
    "batch": "A smaller batch was tried or undone",
    "command": "Someone asked for it",
    "config": "A revision needed a new worker",
}
ALARMS = {
    "memory_above_alert": "The worker's RSS is over `alert_above`",
    "ladder_exhausted": "A rule has no model left to try",
    "restore_failed": "A camera is still off its pins after `restore_tries`",
    "no_standby": "The spare worker cannot be kept",
    "rollback_impossible": "A revision failed its probation, and there is none to go back to",
    "disk_full": "The state folder's disk is full. Inspection goes on",
    "state_unwritable": "The state folder cannot be written for another reason. Inspection goes on",
    "state_damaged": "A damaged state file was set aside",
    "outbox_full": "Messages for the broker were shed, at `outbox_limit`",
    "duplicate_device_id": "Another device reports under this `device.id`",
    "prometheus_unavailable": "`prometheus.listen` cannot be served",
    "supervisor_stalled": "The supervisor itself did not run for two seconds or more",
    "clock_stepped": "The wall clock jumped, by `step_s`. Earlier times are by the old clock",
}
REVISION_REASONS = {
    "start": "The files had changed when the service started",
    "command": "Someone asked for it",
    "invalid": "The files, or a model, could not be used",
    "rolled_back_before": "The files are those of a revision that was rolled back",
    "not_inspecting": "Inspection stopped during probation",
    "latency": "The latency limit was broken during probation, where it had held before",
    "failed": "A model failed during probation",
}
ACTIONS = {
    "restart_worker": "Hand over to a fresh worker",
    "hold_model": "Run this rung for a time. The memory rule still applies",
    "release_model": "End a hold",
    "rollback": "Go back to the revision before",
    "snapshot": "Reply with the next inspected frame, as `jpeg_base64`, and its detections",
    "profile": "Reply with where the worker's time and memory go",
    "reset_baseline": "Learn afresh what is normal",
    "line_stopped": "Silence picture alarms, and pause probation. Inspection goes on",
    "line_running": "End `line_stopped` and `maintenance`",
    "maintenance": "Put no camera back for a time. Inspection goes on",
}
