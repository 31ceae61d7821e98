//! All that a check may look at.

use crate::history::History;
use crate::{Baseline, Rules};

pub(crate) struct Evidence<'a> {
    pub history: &'a History<'a>,
    pub baseline: &'a Baseline,
    pub rules: &'a Rules,
}
