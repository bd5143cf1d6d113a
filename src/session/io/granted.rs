//! Keeps one sandbox in step with the grants that the core only records: variables, secrets and ports.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use crate::grants::{GrantClient, Values, network};
use crate::kernel::Kernel;
use crate::protocol::{Grant, HeldGrant};

pub struct Granted {
    gate: GrantClient,
    /// What was last acted on.
    held: Arc<[HeldGrant]>,
    values: Arc<Values>,
    environment: Arc<Values>,
    ports: BTreeMap<u16, AbortOnDropHandle<()>>,
    /// `sandbook allow port` must work while no cell runs.
    _watching: AbortOnDropHandle<()>,
}

impl Granted {
    pub fn new(gate: GrantClient) -> Self {
        Self {
            _watching: AbortOnDropHandle::new(tokio::spawn(gate.clone().watch_store())),
            gate,
            held: Arc::default(),
            values: Arc::default(),
            environment: Arc::default(),
            ports: BTreeMap::new(),
        }
    }

    /// It costs nothing while nothing has changed.
    pub fn follow(&mut self, held: &Arc<[HeldGrant]>, kernel: &mut Kernel) {
        let values = self.gate.variables().values();
        if Arc::ptr_eq(held, &self.held) && Arc::ptr_eq(&values, &self.values) {
            return;
        }
        let environment = self.gate.variables().apply(held, &values);
        if environment != self.environment {
            kernel.set_variables(&environment);
        }
        let port_of = |held: &HeldGrant| if let Grant::Port(port) = &held.grant { port.parse().ok() } else { None };
        let ports: Vec<u16> = held.iter().filter_map(port_of).collect();
        self.ports.retain(|port, _| ports.contains(port));
        for port in ports {
            let forwarding = || tokio::spawn(network::forward_port(port, kernel.connector(), self.gate.clone()));
            self.ports.entry(port).or_insert_with(|| AbortOnDropHandle::new(forwarding()));
        }
        self.held = held.clone();
        self.values = values;
        self.environment = environment;
    }
}
