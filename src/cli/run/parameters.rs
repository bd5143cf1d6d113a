//! `-p NAME VALUE`. It is read by hand, since clap's error for a missing value would not name the parameter.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command, Error};
use serde_json::{Map, Value};

use crate::util::python_syntax;

const ID: &str = "parameter";

pub struct Parameters(Map<String, Value>);

impl Parameters {
    pub fn values(&self) -> &Map<String, Value> {
        &self.0
    }
}

impl clap::Args for Parameters {
    fn augment_args(command: Command) -> Command {
        command.arg(
            Arg::new(ID)
                .short('p')
                .long(ID)
                .value_names(["NAME", "VALUE"])
                .num_args(1..=2)
                .action(ArgAction::Append)
                .allow_negative_numbers(true)
                .help("Set a notebook's parameter. JSON, True, False and None are parsed, and any other value is a string"),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

fn parse(text: &str) -> Value {
    match text {
        // As papermill reads them. The string "False" would count as true.
        "True" => true.into(),
        "False" => false.into(),
        "None" => Value::Null,
        _ => serde_json::from_str(text).unwrap_or_else(|_| text.into()),
    }
}

impl clap::FromArgMatches for Parameters {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let mut values = Map::new();
        for mut words in matches.get_occurrences::<String>(ID).into_iter().flatten() {
            let name = words.next().cloned().unwrap_or_default();
            let wrong = |problem| Error::raw(ErrorKind::InvalidValue, format!("the parameter {name:?} {problem}\n"));
            let value = words.next().ok_or_else(|| wrong("has no value. Write -p NAME VALUE"))?;
            if python_syntax::spelling(&name) != name {
                return Err(wrong("is not a name that Python takes"));
            }
            values.insert(name, parse(value));
        }
        Ok(Self(values))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
