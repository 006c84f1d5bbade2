//! Sees the files that native libraries open.
