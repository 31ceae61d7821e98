//! The questions that held threads have put to the harness. A call starts over when its answer
//! comes, and then finds it here.

use std::collections::HashMap;

use crate::message::{CallId, News, Outbox};
use crate::routing::{Answer, Question};
use crate::supervisor::trace::handler::Step;
use crate::supervisor::trace::tracee::Tracee;

#[derive(Default)]
pub(super) struct Questions {
    /// A call that sends several messages has several.
    asked: HashMap<Tracee, Vec<Asked>>,
    last_id: CallId,
}

struct Asked {
    id: CallId,
    question: Question,
    answer: Option<Answer>,
}

impl Questions {
    /// The error holds the thread.
    pub fn ask(
        &mut self,
        tracee: Tracee,
        question: Question,
        outbox: &mut Outbox,
    ) -> Result<Answer, Step> {
        let asked = self.asked.entry(tracee).or_default();
        if let Some(known) = asked.iter().find(|known| known.question == question) {
            return known.answer.clone().ok_or(Step::Hold);
        }
        self.last_id += 1;
        outbox.push(&News::Asks(self.last_id, question.clone()));
        asked.push(Asked {
            id: self.last_id,
            question,
            answer: None,
        });
        Err(Step::Hold)
    }

    /// Returns the thread that asked.
    pub fn answer(&mut self, id: CallId, answer: &Answer) -> Option<Tracee> {
        self.asked.iter_mut().find_map(|(tracee, asked)| {
            asked.iter_mut().find(|asked| asked.id == id)?.answer = Some(answer.clone());
            Some(*tracee)
        })
    }

    pub fn forget(&mut self, tracee: Tracee) {
        self.asked.remove(&tracee);
    }
}
