//! Work spread over short-lived threads.
//!
//! A pool would outlive the call, and Python warns when a process with extra threads forks.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;

const MOST_THREADS: usize = 16;
const STACK: usize = 16 << 20;

pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    CORES.min(MOST_THREADS)
}

/// Locks even after a panic: the user's program goes on, and so must we.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `items.iter().map(work)`, in order. A thread takes `grain` items at a time; one batch starts no thread.
pub fn map<'a, T: Sync, R: Send>(items: &'a [T], grain: usize, work: impl Fn(&'a T) -> R + Sync) -> Vec<R> {
    if items.len() <= grain {
        return items.iter().map(work).collect();
    }
    let batches: Vec<&[T]> = items.chunks(grain).collect();
    let next = AtomicUsize::new(0);
    let drain = || {
        let mut done = Vec::new();
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(batch) = batches.get(at) else { return done };
            done.push((at, batch.iter().map(&work).collect::<Vec<R>>()));
        }
    };
    let mut done = thread::scope(|scope| {
        let helpers: Vec<_> = (1..cores().min(batches.len()))
            .filter_map(|_| thread::Builder::new().stack_size(STACK).spawn_scoped(scope, drain).ok())
            .collect();
        let mut done = drain();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|(at, _)| *at);
    done.into_iter().flat_map(|(_, results)| results).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn keeps_order() {
        let items: Vec<u32> = (0..1000).collect();
        assert_eq!(super::map(&items, 7, |n| n * 2), items.iter().map(|n| n * 2).collect::<Vec<_>>());
    }
}
