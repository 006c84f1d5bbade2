//! A progress bar for hashing that takes long enough to notice.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use unstale_engine::store::content::{BYTES_HASHED, BYTES_TO_HASH};

const TICK: Duration = Duration::from_millis(200);
const WIDTH: usize = 24;

/// Does `work`, with the bar on standard error if that is a terminal.
pub fn hashing<T>(work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    thread::scope(|scope| {
        let (_until_done, done) = mpsc::channel();
        let _ = thread::Builder::new().spawn_scoped(scope, move || draw_until(&done));
        work()
    })
}

fn draw_until(done: &Receiver<()>) {
    let mut width = 0;
    while done.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        let [hashed, total] = [&BYTES_HASHED, &BYTES_TO_HASH].map(|count| count.load(Ordering::Relaxed) as f64 / 1e6);
        if total > 0.0 {
            let filled = "#".repeat((WIDTH as f64 * (hashed / total).min(1.0)) as usize);
            let bar = format!("\rhashing [{filled:WIDTH$}] {hashed:.0} of {total:.0} MB");
            width = bar.len();
            let _ = io::stderr().write_all(bar.as_bytes());
        }
    }
    if width > 0 {
        let _ = write!(io::stderr(), "\r{:width$}\r", "");
    }
}
