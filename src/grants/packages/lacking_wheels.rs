//! Reads from an installer's output which requirements it found no wheel for. It may have succeeded all the same, by
//! going back to versions from before they were needed.

use std::collections::HashSet;

use super::requirement::{Requirement, normal_name};

/// `run_pip.py` prints this.
const PIP_FOUND_NONE: &str = "No wheel for ";
const UV_SEARCHES: &str = "DEBUG Searching for a compatible version of ";
const UV_SELECTS: &str = "DEBUG Selecting: ";

#[derive(Default)]
pub struct LackingWheels {
    /// The searches that found nothing, or nothing yet.
    searches: Vec<Requirement>,
    selected: HashSet<String>,
}

impl LackingWheels {
    /// Whether the line was only for this purpose.
    pub fn read(&mut self, line: &str) -> bool {
        if let Some(requirement) = line.strip_prefix(PIP_FOUND_NONE) {
            self.searches.extend(Requirement::parse(requirement));
        } else if let Some(search) = line.strip_prefix(UV_SEARCHES) {
            self.searches.extend(requirement_of(search));
        } else if let Some(name) = line.strip_prefix(UV_SELECTS).and_then(name_in) {
            self.searches.pop_if(|search| search.name() == name);
            self.selected.insert(name);
        }
        line.starts_with(PIP_FOUND_NONE) || line.starts_with("DEBUG ")
    }

    /// After a success, a package that has a wheel of another version is not worth a build.
    pub fn finish(mut self, has_succeeded: bool) -> Vec<Requirement> {
        if has_succeeded {
            self.searches.retain(|search| !self.selected.contains(search.name()));
        }
        self.searches
    }
}

/// Of such as `name[extra] (<1 | >=1+, <2)`. The last range is the newest.
fn requirement_of(search: &str) -> Option<Requirement> {
    let range = search.rsplit(['(', '|']).next()?.trim_end_matches([')', '*']);
    // `1+` is uv's word for what comes right after 1.
    let plain = |bound: &str| match bound.trim().strip_suffix('+') {
        Some(bound) if bound.starts_with('<') => format!("<={}", bound.trim_start_matches(['<', '='])),
        Some(bound) => format!(">{}", bound.trim_start_matches(['>', '='])),
        None => bound.to_owned(),
    };
    let bounds: Vec<_> = range.split(',').map(plain).collect();
    Requirement::parse(&format!("{}{}", name_in(search)?, bounds.join(","))).ok()
}

fn name_in(text: &str) -> Option<String> {
    normal_name(text.split([' ', '[', '{', '=']).next()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uvs_ranges_become_requirements() {
        for (search, expected) in [
            ("a (*)", "a"),
            ("a (>=0.6.2, <0.6.2+)", "a>=0.6.2,<=0.6.2"),
            ("a[b] (>0.3, <0.5 | >=0.5+, <2)", "a>0.5,<2"),
            ("a{python_full_version < '3.10'} (==1)", "a==1"),
        ] {
            assert_eq!(requirement_of(search).unwrap(), Requirement::parse(expected).unwrap());
        }
    }
}
