//! Citations, number formats and generated files.
