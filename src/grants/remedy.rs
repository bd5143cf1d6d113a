//! The words of a refusal. Each quotes the command that would grant it, ready for a shell.

use crate::config::Settings;
use crate::protocol::Grant;

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// There is no screen, and the client cannot ask.
    Unattended,
    /// With the person's reason, in words that follow "refused by the user".
    ByPerson(String),
    /// Whoever needed it gave up before the person answered.
    Withdrawn,
}

#[derive(Default)]
pub struct Remedy {
    /// What `sandbook allow` needs to find the same store.
    flags: String,
    workspace: String,
    is_service: bool,
    closes_files: bool,
}

impl Remedy {
    pub fn new(settings: &Settings) -> Self {
        let paths = &settings.paths;
        let is_moved = paths.state != paths.with_default_state().state;
        Self {
            flags: if is_moved {
                format!(" --state-dir {}", quoted(&paths.state.to_string_lossy()))
            } else {
                "".into()
            },
            workspace: paths.workspace.display().to_string(),
            is_service: settings.grants.are_final,
            closes_files: settings.grants.closes_files,
        }
    }

    /// A whole sentence or two. The grants are of one kind.
    pub fn refusal(&self, grants: &[Grant], refusal: &Refusal) -> String {
        let subject = grants.iter().map(Grant::to_string).collect::<Vec<_>>().join(", ");
        let verdict = match refusal {
            Refusal::Unattended => format!("Not granted: {subject}."),
            Refusal::ByPerson(reason) => {
                format!("The grant {subject} was refused by the user{}.", reason.trim_end_matches('.'))
            }
            Refusal::Withdrawn => {
                let ask = |grant: &Grant| format!("await runtime.allow({:?}, {:?})", grant.kind(), grant.what());
                let asks = grants.iter().map(ask).collect::<Vec<_>>().join("; ");
                format!("The request ended before the user answered about {subject}. Ask first, with `{asks}`.")
            }
        };
        format!("{verdict} {}", self.advice(grants))
    }

    /// A sentence on how the user can give these grants, which are of one kind.
    pub fn advice(&self, grants: &[Grant]) -> String {
        let words: String = grants.iter().map(shell_word).collect();
        let kind = grants.first().map_or("", Grant::kind);
        let command = format!("`sandbook allow {kind}{words}{}` in {}", self.flags, self.workspace);
        if self.is_service {
            service_advice(grants)
        } else if self.closes_files && kind == "files" {
            format!("The setting `--files none` keeps them closed. Without it, the user can run {command}.")
        } else {
            format!("To grant it, the user can run {command}.")
        }
    }
}

pub fn service_advice(grants: &[Grant]) -> String {
    let flag = |grant: &Grant| match grant {
        Grant::Files(_) => format!(" --files {}", grant.what()),
        _ => format!(" --allow-{}{}", grant.kind(), shell_word(grant)),
    };
    let flags: String = grants.iter().map(flag).collect();
    format!("The service has only the grants of its own settings: start it as `sandbook serve{flags}`.")
}

/// With the space before it.
fn shell_word(grant: &Grant) -> String {
    match grant {
        Grant::Git => String::new(),
        // Always in quotes, since the user may well turn it into a glob.
        Grant::Tool(name) if !name.contains('\'') => format!(" '{name}'"),
        _ => format!(" {}", quoted(grant.what())),
    }
}

fn quoted(word: &str) -> String {
    // Only a NUL cannot be quoted, and neither a path nor a grant has one.
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
