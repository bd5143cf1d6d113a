//! The `port` grant: what connects to a port of the host's loopback reaches the cell's server on that port.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::transfer::copy;
use crate::grants::client::{GrantClient, GrantMessage};
use crate::kernel::Connector;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// Never returns. Dropping it closes the port and its connections.
pub async fn forward_port(port: u16, connector: Connector, grant_client: GrantClient) {
    let listen = |address: IpAddr| TcpListener::bind((address, port));
    let mut ipv4 = listen(Ipv4Addr::LOCALHOST.into()).await;
    if let Err(error) = &ipv4 {
        let warning = format!("Port {port} cannot be opened on the host: {error}. It opens once that is mended.");
        grant_client.tell(GrantMessage::Warning(warning));
    }
    while ipv4.is_err() {
        tokio::time::sleep(RETRY_INTERVAL).await;
        ipv4 = listen(Ipv4Addr::LOCALHOST.into()).await;
    }
    let listeners = [ipv4, listen(Ipv6Addr::LOCALHOST.into()).await].into_iter().flatten();
    futures::future::join_all(listeners.map(|listener| accept(listener, port, &connector))).await;
}

async fn accept(listener: TcpListener, port: u16, connector: &Connector) {
    let mut transfers = JoinSet::new();
    loop {
        let Ok((outside, _)) = listener.accept().await else {
            tokio::time::sleep(RETRY_INTERVAL).await;
            continue;
        };
        while transfers.try_join_next().is_some() {}
        let connector = connector.clone();
        transfers.spawn(async move {
            outside.set_nodelay(true).ok()?;
            copy(connector.connect(port).await?, outside).await.ok()
        });
    }
}
