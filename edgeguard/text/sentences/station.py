"""About parts, their records and the PLC."""

SENTENCES = {
    "triggered": "A part has begun.",
    "triggered_not_ready": "A part has begun, but it is not inspected: {because}.",
    "verdict_pass": "The part has passed.",
    "verdict_fail": "The part has failed.",
    "verdict_not_inspected": "The part was not inspected: {because}.",
    "takes_no_triggers": 'a trigger needs station.parts_by = "trigger"',
    "found_none": "There is no record of part {part_id}.",
    "found_one": "Part {part_id} has 1 record.",
    "found_many": "Part {part_id} has {count} records.",
    "found_latest": "These are the latest {count} records of part {part_id}.",
    "no_record": "there is no record of that part",
    "no_picture": "no picture of that part is kept",
    "picture": "This is the part's picture from camera {camera}.",
    "removed_undelivered": "Part records reached keep_records, and some were removed before the broker "
    "had them. Records removed: {count}.",
    "not_written": "Part records cannot be stored in {folder} ({cause}). Until they can, no part passes, "
    "unless require_record is false.",
    "dropped": "Part records could not be stored, and some are lost. Records lost: {count}.",
    "deleted": "The file of part records was deleted. A new one was made: {file}.",
    "windows_overlap": "A frame from camera {camera} fitted two parts, so neither was inspected. "
    "Make its trigger_window shorter than the time between parts, or a late frame may be taken for the "
    "next part's.",
    "frame_late": "A frame from camera {camera} came so late that it may show an earlier part, so a part was "
    "not inspected. The device or the network may be too busy. If the camera's clock is wrong, set "
    "use_timestamps = false.",
    "out_of_step": "The frames of camera {camera} and the triggers are out of step, so no part passes. "
    "Its frames seem to come {low_ms:.0f} to {high_ms:.0f} ms after their triggers. Send one part alone, "
    "with a pause of two seconds before and after it. If the next parts do not pass, set {line}, and send "
    "one part alone again. `edgeguard doctor` checks the window.",
    "out_of_step_needs_pause": "The frames of camera {camera} and the triggers may be out of step, "
    "so no part "
    "passes. Its frames come {low_ms:.0f} to {high_ms:.0f} ms after their triggers, which fits "
    "trigger_window. Send one part alone, with a pause of two seconds before and after it.",
    "out_of_step_unasked": "Camera {camera} sends pictures that edgeguard did not ask for, "
    "so no part passes. Check that it takes pictures only at a software trigger.",
    "out_of_step_no_frames": "Camera {camera} gives no frames for the triggers, so no part passes. Check its "
    "trigger wire.",
    "trigger_is_stale": "its `ts` is {age_s:duration} from now, and a trigger that is over "
    "{limit_s:duration} late could get another part's picture; check both clocks, and send `ts` with "
    "milliseconds",
    "id_order": "The part id from the PLC has a character after its end, so it was not used. Set "
    'plc.id_order = "{order}".',
    "id_not_text": "The part id from the PLC is not text (it begins with the bytes {bytes}), so it was "
    "not used. Send only its characters. A Siemens STRING has two length bytes before them.",
    "id_too_long": "The part id {part_id} has {size} bytes, and the PLC's registers hold {most}. "
    "The PLC gets zeros, and cannot find this part. Shorten the id with station.part_id.",
    "in_doubt": "Parts had passed before the fault was found: {because}. Check them again; "
    "`edgeguard parts --in-doubt` lists them. Parts in doubt: {count}.",
    "id_in_doubt": "Part {part_id} had passed, but a later picture of it shows a defect. Find it "
    "and check it.",
    "plc_unavailable": "The PLC cannot connect, because {address} cannot be served ({cause}).",
    "plc_refused": "A Modbus client at {address} was refused, because it is not in plc.allow_from.",
}
