//! Which cells the notebook shows.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::styled::call;
use crate::notebook::{Cell, Notebook};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Filter {
    Author(String),
    Server(String),
    Failed,
}

impl Filter {
    pub fn passes(&self, cell: &Cell) -> bool {
        match self {
            Self::Author(author) => cell.author.as_ref() == Some(author),
            Self::Server(server) => cell.calls.iter().any(|call| call.server() == Some(server)),
            Self::Failed => has_failed(cell),
        }
    }

    /// Those that would show something, each with how many cells.
    pub fn all_for(notebook: &Notebook) -> BTreeMap<Self, usize> {
        let mut counts = BTreeMap::new();
        for cell in notebook.cells() {
            let servers = cell.calls.iter().filter_map(|call| call.server());
            let mut filters: BTreeSet<_> = servers.map(|server| Self::Server(server.into())).collect();
            filters.extend(cell.author.clone().map(Self::Author));
            filters.extend(has_failed(cell).then_some(Self::Failed));
            for filter in filters {
                *counts.entry(filter).or_default() += 1;
            }
        }
        counts
    }
}

/// A call that failed counts even if the cell caught the error.
pub fn has_failed(cell: &Cell) -> bool {
    cell.failure.is_some() || cell.calls.iter().any(call::has_failed)
}

impl fmt::Display for Filter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Author(author) => write!(formatter, "cells by {author}"),
            Self::Server(server) => write!(formatter, "cells that call {server}"),
            Self::Failed => write!(formatter, "cells with a failure"),
        }
    }
}
