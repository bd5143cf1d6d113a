//! The sessions that the picker offers.

use crate::notebook::storage::stored::{self, StoredSession};
use crate::registry::{self, Registry, Running, Scope};
use crate::tui::component::SessionEntry;
use crate::tui::windows::Item;
use crate::util::text;

/// Running ones first. Those of other workspaces say which.
pub async fn list(registry: &Registry) -> Vec<Item<SessionEntry>> {
    let settings = &registry.resources().settings;
    let watched = registry.watched().await;
    let named = |name: Option<String>| name.map(|name| format!("{name}: ")).unwrap_or_default();
    let running = |Running { socket, workspace, name, status, obstacle, .. }: Running| {
        let who = if status.agents.is_empty() { "no agent".into() } else { status.agents.join(", ") };
        let state = if watched.as_ref() == Some(&socket) { "this one" } else { "running" };
        Item {
            label: format!("● {}{who} in {}", named(name), settings.paths.display(&workspace)),
            detail: obstacle.unwrap_or_else(|| format!("{state} · {}", text::counted(status.cells as usize, "cell"))),
            value: SessionEntry::Running { socket, workspace },
        }
    };
    let past = |session: StoredSession| {
        let elsewhere = session.workspace().filter(|workspace| *workspace != settings.paths.workspace);
        let place = elsewhere.map(|workspace| format!(" · {}", settings.paths.display(&workspace))).unwrap_or_default();
        Item {
            label: format!("○ {}{}", named(session.name()), session.first_line()),
            detail: format!("{}{place}", session.last_use()),
            value: SessionEntry::Stored(session),
        }
    };
    let live = registry::find(&settings.paths, Scope::Everywhere).await.into_iter().map(running);
    live.chain(stored::everywhere(settings).into_iter().filter(|session| !session.is_running()).map(past)).collect()
}
