//! The connections that cells have open to hosts, and their events.

use std::sync::Arc;

use serde_json::json;
use tokio::time::Instant;

use crate::grants::{ConnectionLog, ConnectionStats};
use crate::protocol::{Answer, Connection, Decision, Event, Grant};
use crate::session::state::calls::open::{Mode, Origin};
use crate::session::state::effects::Effects;
use crate::session::state::resume::record::{self, Record};

/// Clear of the ids of tool calls.
const FIRST_ID: u64 = 1 << 48;

struct Open {
    log: Arc<ConnectionLog>,
    id: u64,
    origin: Origin,
    since: Instant,
    /// Each is a set of grants of which one must stay.
    required_grants: Vec<Vec<Grant>>,
    reported: Option<Result<ConnectionStats, String>>,
}

#[derive(Default)]
pub struct Connections {
    open: Vec<Open>,
    begun: u64,
}

impl Connections {
    pub fn begin(&mut self, log: Arc<ConnectionLog>, origin: Origin, out: &mut Effects) {
        self.begun += 1;
        let id = FIRST_ID + self.begun;
        let start_micros = origin.began.elapsed().as_micros() as u64;
        let connection = Connection { id, method: log.method.to_string(), host: log.target.clone(), start_micros };
        let open = Open { log, id, origin, since: Instant::now(), required_grants: Vec::new(), reported: None };
        open.emit(Event::ConnectionStarted { cell: origin.cell, connection }, out);
        self.open.push(open);
    }

    fn find(&mut self, log: &Arc<ConnectionLog>) -> Option<&mut Open> {
        self.open.iter_mut().find(|open| Arc::ptr_eq(&open.log, log))
    }

    pub fn note(&mut self, log: &Arc<ConnectionLog>, decision: Decision, out: &mut Effects) {
        if let Some(open) = self.find(log) {
            open.since = Instant::now();
            open.emit(Event::Decided { cell: open.origin.cell, call: open.id, decision }, out);
        }
    }

    pub fn require(&mut self, log: &Arc<ConnectionLog>, any_of: Vec<Grant>) {
        if let Some(open) = self.find(log) {
            open.required_grants.push(any_of);
        }
    }

    /// Breaks off those whose grants have gone.
    pub fn enforce(&self, is_held: impl Fn(&Grant) -> bool) {
        for open in
            self.open.iter().filter(|open| !open.required_grants.iter().all(|any_of| any_of.iter().any(&is_held)))
        {
            open.log.fail(format!("The connection to {} was broken off: the user revoked its grant.", open.log.target));
        }
    }

    /// Gives its failure, if that is news.
    pub fn end(&mut self, log: &Arc<ConnectionLog>, out: &mut Effects) -> Option<String> {
        let place = self.open.iter().position(|open| Arc::ptr_eq(&open.log, log))?;
        self.open.remove(place).report(out)
    }

    /// Records how things stand, since a connection may outlast its cell and its session. Gives the new failures.
    pub fn report(&mut self, out: &mut Effects) -> Vec<String> {
        self.open.iter_mut().filter_map(|open| open.report(out)).collect()
    }
}

/// A run from the record makes no connection. One that failed at first fails in the same words.
pub fn recorded_failure(log: &ConnectionLog, origin: Origin, record: Option<&mut Record>) -> String {
    let Some(failure) = record.and_then(|record| record.failed_connection(origin.cell, &log.method, &log.target))
    else {
        return format!("A run from the record makes no connection, so none to {}.", log.target);
    };
    if !failure.was_refused {
        log.fail(failure.reason.clone());
    }
    failure.reason
}

impl Open {
    fn emit(&self, event: Event, out: &mut Effects) {
        if self.origin.mode != Mode::Resumed {
            out.emit(event);
        }
    }

    fn report(&mut self, out: &mut Effects) -> Option<String> {
        let outcome = Some(self.log.outcome()).filter(|outcome| self.reported.as_ref() != Some(outcome))?;
        let answer = outcome.clone().map_or_else(Answer::Error, |facts| record::plain(json!(facts)));
        let micros = self.since.elapsed().as_micros() as u64;
        self.emit(Event::CallEnded { cell: self.origin.cell, call: self.id, micros, answer }, out);
        self.reported.insert(outcome).clone().err()
    }
}
