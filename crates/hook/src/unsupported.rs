//! Platforms where the hook cannot be set.

pub fn install(_report: fn(crate::Access)) {}

pub fn rescan() {}

pub fn complete() -> bool {
    false
}
