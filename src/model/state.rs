//! The states of a job.

/// Each state with Slurm's abbreviation.
pub const STATES: [(&str, &str); 24] = [
    ("BOOT_FAIL", "BF"),
    ("CANCELLED", "CA"),
    ("COMPLETED", "CD"),
    ("COMPLETING", "CG"),
    ("CONFIGURING", "CF"),
    ("DEADLINE", "DL"),
    ("FAILED", "F"),
    ("NODE_FAIL", "NF"),
    ("OUT_OF_MEMORY", "OOM"),
    ("PENDING", "PD"),
    ("PREEMPTED", "PR"),
    ("REQUEUED", "RQ"),
    ("REQUEUE_FED", "RF"),
    ("REQUEUE_HOLD", "RH"),
    ("RESIZING", "RS"),
    ("RESV_DEL_HOLD", "RD"),
    ("REVOKED", "RV"),
    ("RUNNING", "R"),
    ("SIGNALING", "SI"),
    ("SPECIAL_EXIT", "SE"),
    ("STAGE_OUT", "SO"),
    ("STOPPED", "ST"),
    ("SUSPENDED", "S"),
    ("TIMEOUT", "TO"),
];

/// The state that `text` names: in any letter case, abbreviated, followed by "by UID", or cut off with a plus.
pub fn canonical(text: &str) -> Option<&'static str> {
    let word = text.split_whitespace().next()?.trim_end_matches('.');
    let named = |&&(name, short): &&(&str, &str)| match word.strip_suffix('+') {
        Some(start) => start.len() > 3 && name.get(..start.len()).is_some_and(|part| part.eq_ignore_ascii_case(start)),
        None => name.eq_ignore_ascii_case(word) || short.eq_ignore_ascii_case(word),
    };
    STATES.iter().find(named).map(|&(name, _)| name)
}

/// Whether a job in this state still holds its allocation.
pub fn is_active(state: &str) -> bool {
    matches!(state, "RUNNING" | "SUSPENDED" | "CONFIGURING" | "SIGNALING" | "STOPPED")
}
