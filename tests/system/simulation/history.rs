//! What the clients did and observed, and the check that one serial order explains all of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use record_layer::Stamp;

use super::model::{Release, State};
use super::operation::{Operation, Outcome, Read};
use super::pagination::{PageRead, Pagination};
use super::query::AccountQuery;

/// Identifies a call to `read` or `write`, or a job from its first run to its last.
pub type CallId = usize;

#[derive(Debug, Default, Hash)]
pub struct History {
    call_count: usize,
    attempts: Vec<Attempt>,
    /// In the order in which they happened.
    events: Vec<Event>,
    /// For each load, how many of its records may be in the store.
    pub loads: Vec<RangeInclusive<u64>>,
    /// The jobs that have started, by name.
    pub jobs: BTreeMap<&'static str, Job>,
    /// The pagination that the next client continues.
    pub pagination: Option<Pagination>,
    /// Whether a client has tried to drop an index that can give a cursor its order.
    pub has_dropped_ordered_index: bool,
    /// How many writes failed with `Io`.
    pub io_error_count: usize,
}

#[derive(Clone, Debug, Hash)]
pub struct Job {
    pub call: CallId,
    pub query: AccountQuery,
    /// If false, `query` has no filter, and the job names the index that gives its order.
    pub is_planned: bool,
}

/// One run of a writing closure, or of a job's handler.
#[derive(Debug, Hash)]
pub struct Attempt {
    pub call: CallId,
    pub release: Release,
    pub steps: Vec<(Operation, Outcome)>,
}

#[derive(Debug, Hash)]
pub enum Event {
    Started(CallId),
    Acknowledged {
        attempt: usize,
        stamp: Stamp,
    },
    /// A write failed with an error that guarantees that nothing was committed.
    Failed(CallId),
    Read {
        call: CallId,
        release: Release,
        /// How many attempts had been recorded. The read cannot have observed a later one.
        attempt_count: usize,
        observation: Observation,
    },
}

/// The results of one read-only transaction.
#[derive(Debug, Hash)]
pub enum Observation {
    Reads(Vec<(Read, Outcome)>),
    Page(PageRead),
}

impl Observation {
    /// Returns the first result that `state` does not explain.
    fn find_mismatch(&self, state: &State, release: Release) -> Option<&dyn std::fmt::Debug> {
        match self {
            Self::Reads(reads) => {
                Some(reads.iter().find(|(read, actual)| state.read(release, read) != *actual)?)
            }
            Self::Page(page) => (!page.is_consistent_with(state, release)).then_some(page as _),
        }
    }
}

impl History {
    pub fn start_call(&mut self) -> CallId {
        self.events.push(Event::Started(self.call_count));
        self.call_count += 1;
        self.call_count - 1
    }

    /// Returns the index of `attempt`.
    pub fn record_attempt(&mut self, attempt: Attempt) -> usize {
        self.attempts.push(attempt);
        self.attempts.len() - 1
    }

    pub fn record_event(&mut self, event: Event) {
        self.events.push(event);
    }

    pub fn record_read(&mut self, call: CallId, release: Release, observation: Observation) {
        let attempt_count = self.attempts.len();
        self.events.push(Event::Read { call, release, attempt_count, observation });
    }

    /// Checks the history against the store's log of committed attempts, once every job has ended.
    pub fn check(&self, commit_log: &[(Stamp, usize)]) {
        let committed: Vec<_> = commit_log.iter().map(|entry| &self.attempts[entry.1]).collect();
        let states = replay_commits(&committed);
        // How many commits are known to have happened: now, and at the start of each call.
        let (mut known_count, mut start_counts) = (0, Vec::new());
        let count_commits = |call| committed.iter().filter(|attempt| attempt.call == call).count();
        for event in &self.events {
            match *event {
                Event::Started(_) => start_counts.push(known_count),
                Event::Acknowledged { attempt, stamp } => {
                    let Some(index) = commit_log.iter().position(|entry| entry.1 == attempt) else {
                        panic!("durability: lost {:?}", self.attempts[attempt]);
                    };
                    assert_eq!(commit_log[index].0, stamp, "order: `append` returned another key");
                    known_count = known_count.max(index + 1);
                }
                Event::Failed(call) => {
                    let commit_count = count_commits(call);
                    assert_eq!(commit_count, 0, "exactly once: failed call {call} committed");
                }
                Event::Read { call, release, attempt_count, ref observation } => {
                    let first = start_counts[call];
                    let last =
                        commit_log.iter().take_while(|entry| entry.1 < attempt_count).count();
                    // The earliest consistent state constrains later calls the least.
                    let Some(index) = (first..=last).find(|&index| {
                        observation.find_mismatch(&states[index], release).is_none()
                    }) else {
                        let mismatch = observation.find_mismatch(&states[first], release);
                        panic!("reads: no state from {:?} on explains {mismatch:?}", states[first]);
                    };
                    known_count = known_count.max(index);
                    if let Observation::Page(page) = observation {
                        page.check_complete(
                            &states[start_counts[page.pagination.first_call]..=last],
                        );
                    }
                }
            }
        }
        for (index, attempt) in committed.iter().enumerate() {
            let Attempt { call, .. } = **attempt;
            assert!(index >= start_counts[call], "order: {attempt:?} precedes an earlier call");
            let is_job = self.jobs.values().any(|job| job.call == call);
            assert!(is_job || count_commits(call) == 1, "exactly once: repeated {attempt:?}");
        }
        for job in self.jobs.values() {
            let first = start_counts[job.call];
            check_job(job, &committed[first..], &states[first..]);
        }
    }
}

/// Checks that each commit observed exactly the commits before it, and returns all the states.
fn replay_commits(committed: &[&Attempt]) -> Vec<State> {
    let mut states = vec![State::default()];
    for attempt in committed {
        let mut state = states.last().unwrap().clone();
        for (operation, actual) in &attempt.steps {
            let expected = state.apply(attempt.release, operation, actual);
            assert_eq!(*actual, expected, "serializability: {operation:?} of {attempt:?}");
        }
        states.push(state);
    }
    states
}

/// Checks that `job` processed only matches, none twice, and all that no other writer moved.
fn check_job(job: &Job, committed: &[&Attempt], states: &[State]) {
    let (mut processed, mut other_commits) = (BTreeSet::new(), Vec::new());
    for (attempt, transition @ [before, _]) in committed.iter().zip(states.array_windows()) {
        match attempt.steps[..] {
            [(Operation::Add { id, .. }, _)] if attempt.call == job.call => {
                assert!(processed.insert(id), "jobs: {job:?} processed account {id} twice");
                let matches = job.query.filter.matches(&before.accounts[&id], before);
                assert!(matches, "jobs: {job:?} processed account {id}, which does not match");
            }
            _ => other_commits.push(transition),
        }
    }
    let mut missed = job.query.list_stable_ids(&states[0], other_commits.into_iter());
    missed.retain(|id| !processed.contains(id));
    assert!(missed.is_empty(), "jobs: {job:?} missed accounts {missed:?}");
}
