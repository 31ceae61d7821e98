//! A route: what a scenario says that one kind of request means, and how a stub answers it.

use super::template::Template;

#[derive(Debug, Clone)]
pub struct Route<P, R> {
    pub request: P,
    pub effect: Option<Template>,
    pub limit: u32,
    pub dedupe: Dedupe,
    /// Different requests get these in turn, and the last once all are used. With none, a stub
    /// gives its protocol's default, and an upstream or a recording answers for itself.
    pub replies: Vec<R>,
    /// The route answers "not found" until this effect has happened.
    pub lookup: Option<Template>,
    /// Added to the point's name, to tell concurrent calls apart.
    pub point: Option<Template>,
}

/// How the provider recognises a request that it has seen before.
#[derive(Debug, Clone, Default)]
pub enum Dedupe {
    #[default]
    IdempotencyKey,
    By(Template),
    Never,
}

impl<P, R> Route<P, R> {
    /// A route that only answers.
    pub fn new(request: P) -> Self {
        Route {
            request,
            effect: None,
            limit: 1,
            dedupe: Dedupe::default(),
            replies: Vec::new(),
            lookup: None,
            point: None,
        }
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        let key = match &self.dedupe {
            Dedupe::By(template) => Some(template),
            Dedupe::IdempotencyKey | Dedupe::Never => None,
        };
        let names = [&self.effect, &self.lookup, &self.point];
        names.into_iter().flatten().chain(key)
    }
}
