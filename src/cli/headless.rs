use anyhow::Result;

use crate::config::{Settings, Toolset};
use crate::protocol::Role;
use crate::registry::{ProcessKind, Registry};
use crate::server::{ContainerOptions, RegistryFactory, Tools};

pub async fn run(settings: &Settings, options: ContainerOptions) -> Result<()> {
    let terminated = super::termination()?;
    let registry = Registry::new(super::resources(settings)?, ProcessKind::Headless);
    let registry_factory =
        (!settings.given.contains(&"workspace") && settings.paths.is_no_project()).then(|| registry_factory(settings));
    // This starts the sandbox while the client shakes hands. A resume waits for a link whose notices are read.
    if registry_factory.is_none() && !settings.resume {
        let registry = registry.clone();
        tokio::spawn(async move { registry.link_as(Role::Agent).await });
    }
    let tools = Tools::new(registry, registry_factory, settings.toolset.unwrap_or(Toolset::Python), options);
    let (input, output) = rmcp::transport::io::stdio_pipes();
    let outcome = tokio::select! {
        outcome = tools.clone().serve(Box::new(input), Box::new(output)) => outcome,
        () = terminated => Ok(()),
    };
    tools.close().await;
    outcome
}

fn registry_factory(settings: &Settings) -> RegistryFactory {
    let settings = settings.clone();
    Box::new(move |root| {
        let mut settings = settings.clone();
        settings.move_to(&root);
        Ok(Registry::new(super::resources(&settings)?, ProcessKind::Headless))
    })
}
