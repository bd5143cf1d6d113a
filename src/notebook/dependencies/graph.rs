//! Follows the runs in their order, and notes for each the earlier ones that it may rest on.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::reading::Reading;
use super::{Effect, Kind};
use crate::notebook::Cell;
use crate::protocol::ValueKind;

/// `names.py` reports no more than this.
const MAX_NAMES: usize = 500;

struct Variable<'a> {
    kind: Kind,
    /// The runs that have set it, since the last one that certainly did.
    setters: Vec<usize>,
    /// Variables that may share a value have the same group.
    group: usize,
    /// What the functions that it may hold name when they are called, and what they may do.
    later_names: HashSet<&'a str>,
    later_effect: Effect,
}

#[derive(Default)]
struct Graph<'a> {
    variables: HashMap<&'a str, Variable<'a>>,
    /// For each group, the runs that may have changed its values in place. A run's place is that of its own group.
    changers: Vec<BTreeSet<usize>>,
    /// It needs the one before, and so on.
    last_outside_effect: Option<usize>,
    /// For each run, the places of the runs that it needs.
    needs: Vec<BTreeSet<usize>>,
}

/// The places of the last run and of all that it needs.
pub fn needed_by_last(runs: &[&Cell]) -> BTreeSet<usize> {
    let mut graph = Graph::default();
    for run in runs {
        graph.add(run);
    }
    let mut needed: BTreeSet<_> = runs.len().checked_sub(1).into_iter().collect();
    for (place, needs) in graph.needs.iter().enumerate().rev() {
        let run = runs[place];
        let may_affect_all = run.names.changed.len() >= MAX_NAMES || run.source.contains("from __future__ import");
        if needed.contains(&place) || may_affect_all {
            needed.insert(place);
            needed.extend(needs);
        }
    }
    needed
}

impl<'a> Graph<'a> {
    fn add(&mut self, run: &'a Cell) {
        let place = self.needs.len();
        let reading = Reading::of(&run.source, &|name| self.variables.get(name).map(|variable| variable.kind));
        let used = self.used_by(run, &reading);
        let mut effect = reading.effect;
        let mut needs = BTreeSet::new();
        for variable in used.iter().map(|name| &self.variables[name]) {
            effect = effect.max(if variable.kind == Kind::Unknown { Effect::Outside } else { variable.later_effect });
            needs.extend(&variable.setters);
            if variable.is_mutable() {
                needs.extend(&self.changers[variable.group]);
            }
        }
        let uses_a_library = used.iter().any(|name| self.variables[name].kind == Kind::Imported);
        if effect == Effect::Outside || reading.reads_outside || uses_a_library {
            needs.extend(self.last_outside_effect);
        }
        if reading.uses_everything || run.names.read.len() >= MAX_NAMES {
            needs.extend(0..place);
        }
        if effect == Effect::Outside {
            self.last_outside_effect = Some(place);
        }
        self.needs.push(needs);

        let mutable = used.iter().map(|name| &self.variables[name]).filter(|variable| variable.is_mutable());
        let groups: HashSet<_> = mutable.map(|variable| variable.group).collect();
        self.changers.push(BTreeSet::new());
        let inherited = used.iter().flat_map(|name| &self.variables[name].later_names);
        let later_names: HashSet<_> = inherited.chain(&reading.later_names).copied().collect();
        let made_mutable = self.set_variables(run, &reading, &later_names, effect);
        // A new value may hold the old ones, and a change may have put one of them into another.
        if made_mutable || effect > Effect::None {
            self.join(&groups, place);
        }
        if effect > Effect::None && !groups.is_empty() {
            self.changers[place].insert(place);
            // It may have handed them a function.
            for variable in self.variables.values_mut().filter(|variable| variable.group == place) {
                variable.later_names.extend(&later_names);
            }
        }
    }

    /// With those that their functions name.
    fn used_by(&self, run: &'a Cell, reading: &Reading<'a>) -> HashSet<&'a str> {
        let mut pending: Vec<_> = run.names.read.iter().map(String::as_str).collect();
        pending.extend(&reading.hidden_names);
        if reading.uses_everything {
            pending.extend(self.variables.keys());
        }
        let mut used = HashSet::new();
        while let Some(name) = pending.pop() {
            if let Some(variable) = self.variables.get(name)
                && used.insert(name)
            {
                pending.extend(&variable.later_names);
            }
        }
        used
    }

    /// True if one of them is mutable.
    fn set_variables(
        &mut self,
        run: &'a Cell,
        reading: &Reading<'a>,
        later_names: &HashSet<&'a str>,
        effect: Effect,
    ) -> bool {
        let place = self.needs.len() - 1;
        let has_ended = run.failure.is_none();
        let mut names: HashSet<_> = run.names.changed.keys().map(String::as_str).collect();
        if has_ended {
            names.extend(&reading.bound);
        }
        let mut made_mutable = false;
        for name in names {
            let is_replaced = has_ended && reading.bound.contains(name);
            let before = if is_replaced { None } else { self.variables.remove(name) };
            let kind = match (run.names.kinds.get(name), reading.declared.get(name), &before) {
                (Some(ValueKind::Constant), ..) => Kind::Constant,
                (Some(ValueKind::Data), ..) => Kind::Data,
                (None, Some(kind), _) => *kind,
                // As after `os.environ[name] = value`.
                (None, None, Some(before))
                    if before.kind == Kind::Imported && run.names.read.iter().any(|read| read == name) =>
                {
                    Kind::Imported
                }
                (None, None, _) => Kind::Unknown,
            };
            let mut variable = Variable {
                kind,
                setters: vec![place],
                group: place,
                later_names: HashSet::new(),
                later_effect: Effect::None,
            };
            if matches!(kind, Kind::Function | Kind::Unknown) {
                variable.later_names = later_names.clone();
                variable.later_effect = effect;
            }
            if let Some(before) = before {
                variable.setters.extend(before.setters);
                if variable.is_mutable() {
                    variable.later_names.extend(before.later_names);
                    self.join(&HashSet::from([before.group]), place);
                }
            }
            made_mutable |= variable.is_mutable();
            self.variables.insert(name, variable);
        }
        made_mutable
    }

    fn join(&mut self, groups: &HashSet<usize>, into: usize) {
        for variable in self.variables.values_mut().filter(|variable| groups.contains(&variable.group)) {
            variable.group = into;
        }
        for &group in groups.iter().filter(|group| **group != into) {
            let changers = std::mem::take(&mut self.changers[group]);
            self.changers[into].extend(changers);
        }
    }
}

impl Variable<'_> {
    fn is_mutable(&self) -> bool {
        match self.kind {
            Kind::Constant | Kind::PureModule | Kind::Imported => false,
            Kind::Function => self.later_effect > Effect::None,
            Kind::Data | Kind::Unknown => true,
        }
    }
}
