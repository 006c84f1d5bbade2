//! The `unstale` command.

fn main() {}
