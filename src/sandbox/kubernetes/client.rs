//! The client for the API server, whose certificate may itself be the kubeconfig's authority, as `kubectl` allows.

use std::sync::Arc;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::{Client, Config};
use rustls::pki_types::{CertificateDer, ServerName};
use tower::{BoxError, ServiceBuilder};

use crate::util::self_signed::{Verifier, bears_name};

/// kube's own client takes no verifier, so it serves only where no authority bears the server's name.
pub fn new(config: Config) -> kube::Result<Client> {
    let Some((name, verifier)) = verifier_if_needed(&config) else { return Client::try_from(config) };
    let mut tls = config.rustls_client_config()?;
    tls.dangerous().set_certificate_verifier(Arc::new(verifier));
    let connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    let connector = connector.with_server_name_resolver(FixedServerNameResolver::new(name)).enable_http1().build();
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build(connector));
    Ok(Client::new(service, config.default_namespace))
}

fn verifier_if_needed(config: &Config) -> Option<(ServerName<'static>, Verifier)> {
    let host = config.tls_server_name.as_deref().or(config.cluster_url.host())?;
    let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).ok()?;
    let authorities: Vec<_> = config.root_cert.iter().flatten().cloned().map(CertificateDer::from).collect();
    let is_self_signed = authorities.iter().any(|authority| bears_name(authority, &name));
    if !is_self_signed || config.accept_invalid_certs || config.proxy_url.is_some() {
        return None;
    }
    Some((name, Verifier::new(authorities)?))
}
