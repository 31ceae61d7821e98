//! What a real server once answered, and how a trial plays that back in its place. A protocol
//! reads its own kind of file into a [`Recording`].

use std::collections::{BTreeSet, HashMap};

use atmostonce_model::Field;

/// The recorded requests of each operation.
#[derive(Debug, Default)]
pub struct Recording<R> {
    operations: HashMap<String, Vec<Recorded<R>>>,
}

/// One request, with its reply for each time that it was sent.
#[derive(Debug)]
pub struct Recorded<R> {
    fields: BTreeSet<Field>,
    replies: Vec<RecordedReply<R>>,
}

#[derive(Debug)]
pub struct RecordedReply<R> {
    pub reply: R,
    /// The server acted. Otherwise the request has no effect, and does not use its key up.
    pub accepted: bool,
}

impl<R> Recording<R> {
    /// `fields` are as in [`Contents::fields`](super::Contents::fields).
    pub fn add(&mut self, operation: String, fields: Vec<Field>, reply: RecordedReply<R>) {
        let fields = BTreeSet::from_iter(fields);
        let requests = self.operations.entry(operation).or_default();
        match requests.iter_mut().find(|other| other.fields == fields) {
            Some(same) => same.replies.push(reply),
            None => requests.push(Recorded {
                fields,
                replies: vec![reply],
            }),
        }
    }

    pub fn requests(&self, operation: &str) -> &[Recorded<R>] {
        self.operations.get(operation).map_or(&[], Vec::as_slice)
    }
}

/// How far one trial has come in a recording.
#[derive(Default)]
pub(super) struct Playback {
    /// For each request of the trial, the place of the recorded one that stands for it.
    matched: HashMap<(usize, u64), usize>,
    /// For each recorded request that has been used, how many of its replies have.
    played: HashMap<(usize, usize), usize>,
}

impl Playback {
    /// The next reply to the closest of an operation's requests, and its last once all are used.
    pub fn next<'a, R>(
        &mut self,
        requests: &'a [Recorded<R>],
        fields: &[Field],
    ) -> Option<&'a RecordedReply<R>> {
        // The recording outlives the trial, so an address tells one operation from another.
        let operation = requests.as_ptr().addr();
        let request = (operation, Field::digest(fields));
        let place = match self.matched.get(&request) {
            Some(place) => *place,
            None => self.closest(operation, requests, fields)?,
        };
        self.matched.insert(request, place);
        let played = self.played.entry((operation, place)).or_default();
        let replies = &requests[place].replies;
        *played += 1;
        replies.get(*played - 1).or(replies.last())
    }

    /// Of those that are as close, the first that is unused, or else the last. So requests that
    /// differ only in generated values get their replies in the recorded order.
    fn closest<R>(
        &self,
        operation: usize,
        requests: &[Recorded<R>],
        fields: &[Field],
    ) -> Option<usize> {
        let fields: BTreeSet<Field> = fields.iter().copied().collect();
        let distance = |other: &Recorded<R>| other.fields.symmetric_difference(&fields).count();
        let distances: Vec<usize> = requests.iter().map(distance).collect();
        let least = distances.iter().min()?;
        let mut places = (0..requests.len()).filter(|place| distances[*place] == *least);
        let is_unused = |place: &usize| !self.played.contains_key(&(operation, *place));
        places.clone().find(is_unused).or(places.next_back())
    }
}
