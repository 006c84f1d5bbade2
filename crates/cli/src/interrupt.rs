//! Ctrl-C and its kin, and the questions put to a person before a rerun.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::signal;

use crate::error::Result;
use crate::term::{PLAIN, Page};

/// From now on a signal to end sets the flag, in place of ending this process.
pub fn flag() -> Result<Arc<AtomicBool>> {
    let flag = Arc::default();
    #[cfg(unix)]
    let signals = [signal::SIGINT, signal::SIGTERM, signal::SIGQUIT, signal::SIGHUP];
    #[cfg(not(unix))]
    let signals = [signal::SIGINT, signal::SIGTERM];
    // Under `nohup` neither stream is a terminal, and a hang-up is to stay ignored.
    let attended = io::stdout().is_terminal() || io::stderr().is_terminal();
    for number in signals.into_iter().take(if attended { 4 } else { 3 }) {
        signal_hook::flag::register(number, Arc::clone(&flag))?;
    }
    Ok(flag)
}

/// Anything but yes, or no one there, is no.
pub fn confirm(question: &str) -> Result<bool> {
    Page::default().add(PLAIN, format_args!("{question} [y/N] ")).tell();
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    if !io::stdin().is_terminal() {
        Page::default().end().tell();
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
