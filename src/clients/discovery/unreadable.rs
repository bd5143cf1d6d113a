//! A file whose rules cannot be read, and the servers that those rules may be about.

use super::client_rules::Subject;
use super::rules::plain_name;
use super::spec::Launch;
use crate::clients::Client;

pub struct Unreadable {
    pub client: &'static Client,
    /// A sentence that names the file and the place.
    pub message: String,
    /// Whether it may hold a rule for all of its client's servers.
    pub may_cover_all: bool,
    /// What is known of its content. `None` if it could be anything.
    pub text: Option<String>,
}

impl Unreadable {
    pub fn may_govern(&self, subject: &Subject<'_>) -> bool {
        if self.may_cover_all && subject.is_the_clients_own {
            return true;
        }
        // A rule reaches another client's server only by its name, or through an entry for the same server.
        match &self.text {
            Some(text) => has_name(text, subject.name) || subject.launch.is_some_and(|launch| has_launch(text, launch)),
            None => self.may_cover_all || subject.is_the_clients_own,
        }
    }
}

fn has_name(text: &str, name: &str) -> bool {
    let text = text.to_lowercase();
    let name = name.to_lowercase();
    has_word(&text, &name) || has_word(&text, &plain_name(&name))
}

fn has_word(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(start, _)| {
        !text[..start].ends_with(char::is_alphanumeric)
            && !text[start + word.len()..].starts_with(char::is_alphanumeric)
    })
}

fn has_launch(text: &str, launch: &Launch) -> bool {
    match launch {
        Launch::Remote { url, .. } => text.contains(url.trim_end_matches('/')),
        Launch::Api(api) => text.contains(&api.document),
        Launch::Stdio { command, args, .. } => has_word(text, command) && args.iter().all(|word| text.contains(word)),
    }
}
