//! The rules for what code a result depends on.
