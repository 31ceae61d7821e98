//! Reading a stored call, and telling whether it is damaged.

use subject_store::Row;

use crate::{CallId, Category, Error, Record, Resolution, Stage, State, Verdict, request::digest};

pub(crate) const SELECT: &str = "SELECT id, operation, state, created_ms, result, result_digest, \
    reconciled, stage, category, verdict, operator, evidence, request_digest, deadline_ms, \
    provider, request_id, reference, pruned_ms FROM ledger_calls";

pub(crate) struct Stored {
    pub(crate) record: Record,
    pub(crate) request_digest: String,
}

/// The id and the state are sealed too, so a result that was copied to another row does not pass.
pub(crate) fn result_digest(id: &CallId, state: State, body: &[u8]) -> String {
    digest(&[id.as_str().as_bytes(), state.as_str().as_bytes(), body])
}

pub(crate) fn decode(row: Option<&Row>) -> Result<Stored, Error> {
    let (stored, sealed) = columns(row.ok_or(Error::NoSuchCall)?).ok_or(Error::Corrupt)?;
    let Record {
        id,
        state,
        result,
        resolution,
        pruned,
        ..
    } = &stored.record;
    if *pruned {
        let had_result =
            matches!(state, State::Done | State::Errored) && sealed.is_some() && result.is_none();
        return if had_result {
            Ok(stored)
        } else {
            Err(Error::Corrupt)
        };
    }
    if sealed != result.as_ref().map(|body| result_digest(id, *state, body)) {
        return Err(Error::Corrupt);
    }
    let settled_by_nothing = *state != State::Unknown && result.is_none() && resolution.is_none();
    if settled_by_nothing {
        Err(Error::Corrupt)
    } else {
        Ok(stored)
    }
}

/// What can still be read of a damaged row. Nothing that it says of an outcome is believed.
pub(crate) fn salvage(row: &Row) -> Record {
    let text = |index| row.get::<String>(index).ok();
    let id = text(0).unwrap_or_else(|| {
        String::from_utf8_lossy(&row.get::<Vec<u8>>(0).unwrap_or_default()).into()
    });
    Record {
        operation: text(1).unwrap_or_default(),
        created_ms: row.get(3).unwrap_or_default(),
        deadline_ms: row.get(13).unwrap_or_default(),
        request_id: text(15),
        reference: text(16),
        damaged: true,
        ..Record::unknown(CallId::damaged(id))
    }
}

fn columns(row: &Row) -> Option<(Stored, Option<String>)> {
    let text = |index| row.get::<String>(index).ok();
    let diagnostic = match text(7) {
        Some(stage) => Some(Stage::from_word(&stage)?.failed(Category::from_word(&text(8)?)?)),
        None => None,
    };
    let resolution = match text(9) {
        Some(word) => Some(Resolution {
            verdict: Verdict::from_word(&word)?,
            operator: text(10)?,
            evidence: text(11)?,
        }),
        None => None,
    };
    let record = Record {
        id: CallId::new(&text(0)?).ok()?,
        operation: text(1)?,
        state: State::from_word(&text(2)?)?,
        created_ms: row.get(3).ok()?,
        deadline_ms: row.get(13).ok()?,
        provider: text(14),
        request_id: text(15),
        reference: text(16),
        result: row.get::<Option<Vec<u8>>>(4).ok()?.map(Into::into),
        reconciled: row.get::<i64>(6).ok()? != 0,
        pruned: row.get::<Option<i64>>(17).ok()?.is_some(),
        damaged: false,
        diagnostic,
        resolution,
    };
    Some((
        Stored {
            record,
            request_digest: text(12)?,
        },
        text(5),
    ))
}
