"""What the playbook did, and why. A clause (no capital, no full stop) goes inside another sentence."""

SENTENCES = {
    "switched": "Switched from {old} to {new} because {why}.",
    "restarted": "Restarted the worker because {why}.",
    "stopped_first": "{sentence} There was no memory for two workers, so the old one was stopped first.",
    "with_escape_rate": "{sentence} {price}",
    "would_switch": "Would switch from {old} to {new} because {why}, but the playbook only observes.",
    "would_restart": "Would restart the worker because {why}, but the playbook only observes.",
    "restarting": "Restarting the worker because {why}.",
    "restarting_later": "Restarting the worker in {delay_s:duration} because {why}.",
    "standby_took_over": "The standby worker took over because {why}.",
    "old_stays": "The worker on {model} stays because {why}.",
    "old_starts_again": "The worker on {model} starts again because {why}.",
    "next_try": "{sentence} The next try is in {wait_s:duration}.",
    "exhausted": "No model is left to try: {why}.",
    "barred": "The model {model} will not be used, because {why}.",
    "memory_alert": "The worker uses {rss_bytes:size}, over the alarm level of {limit_bytes:size}.",
    "hold_over": "The hold on {model} has ended, because its time is up.",
    "hold_changed": "The hold on {model} has ended, because the models or the product have changed.",
    "hold_broken": "The hold on {model} has ended, because that model could not go on.",
    # The outcome of an action.
    "helped": "{action} helped.",
    "did_not_help": "{action} did not help.",
    "failed_too": "{action} did not help: the new worker failed too.",
    "not_judged": "{action} is done. There were no readings, so it is not known whether this helped.",
    "action_switch": "Switching the model",
    "action_restart": "Restarting the worker",
    "action_batch": "Trying batches of {batch}",
    # Why an action was taken.
    "why_latency": (
        "P95 latency is {p95_s:duration} and has been over {limit_s:duration} for {over_for_s:duration}"
    ),
    "why_leak_slows": "its memory has been growing, and {why}",
    "why_overload": (
        "the model could not keep up for {over_for_s:duration}, and missed {missed_share:.1%} of the frames"
    ),
    "why_trial_passed": "it passed a trial after {lighter_for_s:duration} on the lighter model",
    "why_loaded": "it loaded and ran after {lighter_for_s:duration} on the lighter model",
    "why_held": "an operator's hold still stands",
    "why_descriptors": "the worker has {open_fds} files open, of at most {limit_fds}",
    "why_memory": "the worker's memory reached {rss_bytes:size}, over the limit of {limit_bytes:size}",
    "why_fresh_is_over": "{why}, and a new worker is over the limit too",
    "why_restart_useless": "{why}, and the last restart did not help",
    "why_restarts_recur": "{why}, and each restart helps for only a short time",
    "why_failed_often": "{model} failed {count} times in a row, last when {why}",
    "why_failed_once": "{model} failed when {why}",
    "why_barred": "{model} must not be used: {why}",
    "why_batch": "the GPU has trouble with batches of {batch}, and batches of {smaller} may work better",
    "why_batch_undone": "batches of {batch} did not help",
    "why_provider": "the model was not running on the GPU, and a new worker can try the GPU again",
}
