//! Whether an agent's code is in the sandbox.
//!
//! The host cannot tell whose code makes a call, since a function or a task outlives its cell. So once any of an
//! agent's code has entered, every call counts as an agent's, until the sandbox is emptied.

use crate::kernel::Setup;
use crate::notebook::Cell;
use crate::protocol::PERSON;
use crate::session::state::cells::queue::QueuedCell;

/// The last line of a saved tool's source. One without either counts as an agent's.
const SAVED_BY_PERSON: &str = "\n# Saved by the person.";
const SAVED_BY_AGENT: &str = "\n# Saved where an agent had run code.";

#[derive(Default)]
pub struct Authorship {
    has_agents_code: bool,
    last_agent: Option<String>,
    /// The whole of the last setup, while agents' saved tools are kept out of the sandbox.
    withheld: Option<Setup>,
}

impl Authorship {
    pub fn has_agents_code(&self) -> bool {
        self.has_agents_code
    }

    pub fn note_cell(&mut self, author: &str) {
        if author != PERSON && self.last_agent.as_deref() != Some(author) {
            self.has_agents_code = true;
            self.last_agent = Some(author.into());
        }
    }

    /// Whom a change to the notebook is put down to.
    pub fn author(&self) -> &str {
        if self.has_agents_code { self.last_agent.as_deref().unwrap_or("agent") } else { PERSON }
    }

    /// Gives the setup that the kernel must now be sent, if the runs need tools that were withheld.
    pub fn note_resume(&mut self, runs: &[Cell]) -> Option<Setup> {
        for run in runs {
            self.note_cell(run.author.as_deref().unwrap_or_default());
            self.has_agents_code |= self.withheld.as_ref().is_some_and(|setup| names_agents_tool(&run.source, setup));
        }
        self.withheld.take_if(|_| self.has_agents_code)
    }

    /// Defining a saved tool runs code, so agents' tools stay out of the person's own session until a cell names one.
    pub fn filter(&mut self, mut setup: Setup, next: Option<&QueuedCell>) -> Setup {
        if let Some(queued) = next {
            self.note_cell(&queued.sender.author);
            self.has_agents_code |= names_agents_tool(&queued.source, &setup);
        }
        self.withheld = None;
        if !self.has_agents_code && !setup.tools.values().all(|source| is_persons(source)) {
            self.withheld = Some(setup.clone());
            setup.tools.retain(|_, source| is_persons(source));
        }
        setup
    }

    pub fn sign(&self, saved_source: &mut String) {
        saved_source.push_str(if self.has_agents_code { SAVED_BY_AGENT } else { SAVED_BY_PERSON });
    }

    /// For when the sandbox has been emptied.
    pub fn forget(&mut self) {
        *self = Self::default();
    }
}

fn is_persons(saved_source: &str) -> bool {
    saved_source.ends_with(SAVED_BY_PERSON)
}

fn names_agents_tool(source: &str, setup: &Setup) -> bool {
    let mut words = source.split(|c: char| !c.is_alphanumeric() && c != '_');
    !setup.tools.is_empty() && words.any(|word| setup.tools.get(word).is_some_and(|saved| !is_persons(saved)))
}
