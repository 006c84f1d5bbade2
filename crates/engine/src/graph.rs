//! Which runs read from which. Runs are numbered by their place in the verdicts.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::verdict::Verdict;

pub struct Graph {
    pub upstream: Vec<Vec<usize>>,
    pub downstream: Vec<Vec<usize>>,
}

impl Graph {
    pub fn of(verdicts: &[Verdict]) -> Self {
        let places: FxHashMap<&str, usize> = verdicts.iter().map(|verdict| verdict.run.as_str()).zip(0..).collect();
        let sources =
            |verdict: &Verdict| verdict.upstream.iter().filter_map(|run| places.get(run.as_str()).copied()).collect();
        Self::new(verdicts.iter().map(sources).collect())
    }

    pub fn new(mut upstream: Vec<Vec<usize>>) -> Self {
        let mut downstream = vec![Vec::new(); upstream.len()];
        for (node, sources) in upstream.iter_mut().enumerate() {
            sources.sort_unstable();
            sources.dedup();
            sources.retain(|&source| source != node);
            sources.iter().for_each(|&source| downstream[source].push(node));
        }
        Self { upstream, downstream }
    }

    /// Every node, each after those that it reads from. A cycle is entered at its lowest number.
    pub fn order(&self) -> Vec<usize> {
        let mut waits: Vec<usize> = self.upstream.iter().map(Vec::len).collect();
        let mut left: BTreeSet<(bool, usize)> = (0..waits.len()).map(|node| (waits[node] > 0, node)).collect();
        let mut order = Vec::new();
        while let Some((_, node)) = left.pop_first() {
            order.push(node);
            for &reader in &self.downstream[node] {
                waits[reader] -= 1;
                if waits[reader] == 0 && left.remove(&(true, reader)) {
                    left.insert((false, reader));
                }
            }
        }
        order
    }
}

/// `starts`, and all that `next` leads to from them, nearest first.
pub fn reach<I: IntoIterator<Item = usize>>(
    starts: impl IntoIterator<Item = usize>,
    next: impl Fn(usize) -> I,
) -> Vec<usize> {
    let mut seen = FxHashSet::default();
    let mut found: Vec<usize> = starts.into_iter().filter(|&node| seen.insert(node)).collect();
    let mut at = 0;
    while let Some(&node) = found.get(at) {
        found.extend(next(node).into_iter().filter(|&node| seen.insert(node)));
        at += 1;
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_come_first_and_a_cycle_ends() {
        let graph = Graph::new(vec![vec![2], vec![1], vec![1, 1], vec![4], vec![3]]);
        assert_eq!(graph.order(), [1, 2, 0, 3, 4]);
        assert_eq!(reach([0, 3], |node| graph.upstream[node].clone()), [0, 3, 2, 4, 1]);
    }
}
