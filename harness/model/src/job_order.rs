//! Which of a scenario's jobs wait for which.

/// Each job, with the one that it starts after.
#[derive(Debug, Clone, Default)]
pub struct JobOrder<'a>(Vec<(&'a str, Option<&'a str>)>);

impl<'a> FromIterator<(&'a str, Option<&'a str>)> for JobOrder<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a str, Option<&'a str>)>>(jobs: I) -> Self {
        JobOrder(jobs.into_iter().collect())
    }
}

impl<'a> JobOrder<'a> {
    pub(crate) fn names(&self) -> impl Iterator<Item = &'a str> {
        self.0.iter().map(|(name, _)| *name)
    }

    /// This job, and then each that must end before it starts.
    pub fn way_to(&self, job: &'a str) -> impl Iterator<Item = &'a str> {
        let earlier = |name: &&str| self.0.iter().find(|(each, _)| each == name)?.1;
        std::iter::successors(Some(job), earlier).take(self.0.len())
    }

    /// The jobs that can run beside this one.
    pub fn rivals(&self, job: &'a str) -> impl Iterator<Item = &'a str> {
        let needs = |later, first| self.way_to(later).any(|name| name == first);
        self.names()
            .filter(move |other| !needs(other, job) && !needs(job, other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_are_rivals_unless_one_waits_for_the_other() {
        let jobs = [
            ("seed", None),
            ("charge", Some("seed")),
            ("refund", Some("seed")),
            ("audit", Some("refund")),
        ];
        let order = JobOrder::from_iter(jobs);
        let all = jobs.map(|(job, _)| Vec::from_iter(order.rivals(job)).join(" "));
        assert_eq!(all, ["", "refund audit", "charge", "charge"]);
    }
}
