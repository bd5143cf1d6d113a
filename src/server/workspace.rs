//! The sessions and containers behind the tools. Both belong to a workspace, which a client may have yet to name.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::OnceCell;

use super::containers::{ContainerOptions, Containers};
use crate::registry::Registry;
use crate::tools::Servers;

/// Makes the registry of another workspace.
pub type RegistryFactory = Box<dyn Fn(PathBuf) -> Result<Arc<Registry>> + Send + Sync>;

pub struct Services {
    pub registry: Arc<Registry>,
    pub containers: Option<Arc<Containers>>,
}

pub struct LazyWorkspace {
    /// Of the folder in which sandbook was started.
    here: Arc<Registry>,
    registry_factory: Option<RegistryFactory>,
    containers: Option<ContainerOptions>,
    services: OnceCell<Services>,
}

impl LazyWorkspace {
    /// With `registry_factory`, nothing is made until the client's root is known.
    pub fn new(
        here: Arc<Registry>,
        registry_factory: Option<RegistryFactory>,
        containers: Option<ContainerOptions>,
    ) -> Self {
        let services = registry_factory.is_none().then(|| Services::new(here.clone(), containers.clone()));
        Self { here, registry_factory, containers, services: OnceCell::new_with(services) }
    }

    pub fn get(&self) -> Option<&Services> {
        self.services.get()
    }

    /// Until the workspace is settled, this has the servers of the user's own files.
    pub fn servers(&self) -> &Arc<Servers> {
        &self.get().map_or(&self.here, |services| &services.registry).resources().upstream
    }

    /// `root` is awaited only if the workspace is not settled yet.
    pub async fn resolve(&self, root: impl Future<Output = Option<PathBuf>>) -> Result<&Services> {
        let make = async || {
            let registry = match root.await.zip(self.registry_factory.as_ref()) {
                Some((root, registry_factory)) => {
                    tracing::info!("the workspace is the client's root, {}", root.display());
                    registry_factory(root)?
                }
                None => self.here.clone(),
            };
            Ok(Services::new(registry, self.containers.clone()))
        };
        self.services.get_or_try_init(make).await
    }

    pub async fn close(&self) {
        let Some(Services { registry, containers }) = self.get() else { return };
        let stop_containers = async {
            if let Some(containers) = containers {
                containers.stop_all().await;
            }
        };
        tokio::join!(stop_containers, registry.close());
    }
}

impl Services {
    fn new(registry: Arc<Registry>, options: Option<ContainerOptions>) -> Self {
        let containers = options.map(|options| Containers::new(&registry, options));
        Self { registry, containers }
    }
}
