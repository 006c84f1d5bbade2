//! What a process did, and the journals that carry it between processes.
