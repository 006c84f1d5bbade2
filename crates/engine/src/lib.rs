//! Records runs and judges them.
