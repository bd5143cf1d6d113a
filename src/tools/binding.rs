//! Turns the arguments of a Python call into a tool's arguments.

use anyhow::{Result, anyhow, bail};
use serde_json::{Map, Value};

use super::catalogue::Tool;
use super::schema::{Parameter, Parameters, respell};
use crate::protocol::ToolCall;
use crate::util::python_syntax::quoted;
use crate::util::text;

pub fn bind(tool: &Tool, variable: &str, call: &ToolCall) -> Result<Map<String, Value>> {
    let mut arguments = bind_to(tool.parameters(), call)
        .map_err(|problem| anyhow!("{problem}. The signature is\n  {}", tool.signature(variable)))?;
    respell(&tool.definition["inputSchema"], &mut arguments);
    Ok(arguments)
}

fn find<'a>(parameters: &'a Parameters, name: &str) -> Option<&'a Parameter> {
    let by = |field: fn(&Parameter) -> &str| parameters.listed.iter().find(|parameter| field(parameter) == name);
    by(|parameter| &parameter.exact_name).or_else(|| by(|parameter| &parameter.name))
}

fn bind_to(parameters: &Parameters, call: &ToolCall) -> Result<Map<String, Value>> {
    let listed = &parameters.listed;
    let given: Vec<(&String, &Value)> = match &call.args[..] {
        [Value::Object(fields)] if is_all_arguments(fields, parameters, call) => fields.iter().collect(),
        args if args.len() > listed.len() => {
            bail!("it takes {}, not {}", text::counted(listed.len(), "argument"), args.len())
        }
        args => listed.iter().map(|parameter| &parameter.exact_name).zip(args).collect(),
    };
    let mut arguments = Map::new();
    for (name, value) in given.into_iter().chain(&call.kwargs) {
        let exact_name = match find(parameters, name) {
            Some(parameter) if value.is_null() && !parameter.required && !parameter.accepts_null => continue,
            Some(parameter) => &parameter.exact_name,
            None if parameters.open || call.lenient => name,
            None => {
                let near = text::nearest(name, listed.iter().map(|parameter| parameter.name.as_str()));
                let hint = if near.is_empty() { String::new() } else { format!(" (nearest: {})", near.join(", ")) };
                bail!("there is no argument {}{hint}", quoted(&text::shorten(name, 200)));
            }
        };
        if arguments.insert(exact_name.clone(), value.clone()).is_some() {
            bail!("the argument {name} is given twice");
        }
    }
    let is_given = |parameter: &Parameter| {
        let whole = parameter.part_of.as_ref().and_then(|whole| arguments.get(whole));
        arguments.contains_key(&parameter.exact_name) || whole.is_some_and(|whole| !whole.is_string())
    };
    let missing = listed.iter().filter(|parameter| parameter.required && !is_given(parameter));
    match &missing.map(|parameter| parameter.name.as_str()).collect::<Vec<_>>()[..] {
        [] => Ok(arguments),
        names => bail!("missing: {}", names.join(", ")),
    }
}

/// Whether a lone dict holds the arguments by name, rather than being the first argument.
fn is_all_arguments(fields: &Map<String, Value>, parameters: &Parameters, call: &ToolCall) -> bool {
    let Some(first) = parameters.listed.first().filter(|first| first.accepts_object) else { return true };
    let is_first = |name: &String| *name == first.name || *name == first.exact_name;
    let covers_first = !first.required || fields.keys().chain(call.kwargs.keys()).any(is_first);
    covers_first && fields.keys().all(|name| find(parameters, name).is_some())
}
