//! What happened outside an agent's own cells, kept for its next reply.

use std::collections::{HashMap, VecDeque};

use crate::session::state::peers::AgentId;
use crate::util::text;

const MAX_ITEMS: usize = 20;
/// Stateless clients never say that they leave.
const MAX_LISTENERS: usize = 10_000;

struct Item {
    serial: u64,
    text: String,
    /// An agent that comes later hears it too, unless another has.
    awaits_anyone: bool,
}

#[derive(Default)]
pub struct Announcements {
    items: VecDeque<Item>,
    serial: u64,
    /// The newest item that had to make room.
    forgotten: u64,
    /// The last item that each has heard.
    heard: HashMap<AgentId, u64>,
}

impl Announcements {
    pub fn announce(&mut self, text: String) {
        self.push(text, true);
    }

    /// Only for the agents that have run a cell already.
    pub fn mention(&mut self, text: String) {
        self.push(text, false);
    }

    fn push(&mut self, text: String, awaits_anyone: bool) {
        self.retract(&text);
        self.serial += 1;
        self.items.push_back(Item { serial: self.serial, text, awaits_anyone });
        if self.items.len() > MAX_ITEMS {
            self.forgotten = self.items.pop_front().map_or(0, |item| item.serial);
        }
    }

    pub fn retract(&mut self, text: &str) {
        self.items.retain(|item| item.text != text);
    }

    /// True if it is new here.
    pub fn add_agent(&mut self, agent_id: AgentId) -> bool {
        if self.heard.len() > MAX_LISTENERS {
            self.heard.retain(|agent_id, _| matches!(agent_id, AgentId::Peer(_)));
        }
        let is_new = !self.heard.contains_key(&agent_id);
        self.heard.entry(agent_id).or_insert(self.serial);
        is_new
    }

    pub fn forget(&mut self, agent_id: &AgentId) {
        self.heard.remove(agent_id);
    }

    /// A line for each item.
    pub fn take(&mut self, agent_id: AgentId) -> String {
        let heard = self.heard.insert(agent_id, self.serial).unwrap_or(self.serial);
        let mut lines = match self.forgotten.saturating_sub(heard) {
            0 => String::new(),
            count => {
                format!("[{} left out: variables may have changed.]\n", text::counted(count as usize, "older note"))
            }
        };
        for item in &mut self.items {
            if std::mem::take(&mut item.awaits_anyone) || item.serial > heard {
                lines.extend(["[", &item.text, "]\n"]);
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agent_hears_once_and_a_newcomer_only_what_nobody_has() {
        let mut announcements = Announcements::default();
        let [first, second, late] = [1, 2, 3].map(AgentId::Peer);
        announcements.announce("lost".into());
        announcements.mention("before their time".into());
        assert!(announcements.add_agent(first.clone()) && announcements.add_agent(second.clone()));
        announcements.mention("ran".into());
        assert_eq!(announcements.take(first.clone()), "[lost]\n[ran]\n");
        assert_eq!(
            [announcements.take(first), announcements.take(second), announcements.take(late)],
            ["", "[ran]\n", ""]
        );
    }

    #[test]
    fn what_does_not_fit_is_counted() {
        let mut announcements = Announcements::default();
        announcements.add_agent(AgentId::Peer(1));
        for number in 0..MAX_ITEMS + 3 {
            announcements.announce(number.to_string());
        }
        assert!(announcements.take(AgentId::Peer(1)).starts_with("[3 older notes left out"));
    }
}
