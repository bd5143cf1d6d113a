//! The authorities that the host trusts. Cells check servers against them, and so does the proxy where it opens TLS.

use std::path::PathBuf;

use crate::config::variable;

/// Debian and Arch, Fedora, its earlier releases, openSUSE, then Alpine and macOS.
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const VARIABLES: [&str; 5] =
    ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "NIX_SSL_CERT_FILE"];
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// The system's authorities and the user's own, as PEM. Waits on the disk.
pub fn certificates() -> String {
    let system = SYSTEM_BUNDLES.into_iter().map(PathBuf::from).find(|path| path.exists());
    let mut paths: Vec<_> = VARIABLES.into_iter().filter_map(variable).map(PathBuf::from).chain(system).collect();
    for folder in std::env::split_paths(&variable("SSL_CERT_DIR").unwrap_or_default()) {
        let files = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        // OpenSSL trusts only those that are named by a hash and a number.
        paths.extend(
            files.filter(|file| file.extension().is_some_and(|end| end.to_string_lossy().parse::<u8>().is_ok())),
        );
    }
    paths.sort();
    paths.dedup();
    let mut bundle = String::new();
    for path in paths {
        match std::fs::read(&path) {
            Ok(bytes) => bundle.extend(only_certificates(&String::from_utf8_lossy(&bytes))),
            Err(error) => tracing::warn!("cannot read the certificates in {}: {error}", path.display()),
        }
    }
    bundle
}

/// Such a file may hold a private key too.
fn only_certificates(pem: &str) -> impl Iterator<Item = String> {
    pem.split(BEGIN).skip(1).filter_map(|block| Some(format!("{BEGIN}{}{END}\n", block.split_once(END)?.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_beside_a_certificate_stays_on_the_host() {
        let key = "-----BEGIN PRIVATE KEY-----\nsecret\n-----END PRIVATE KEY-----\n";
        let kept: String = only_certificates(&format!("{key}{BEGIN}\nAA\n{END}\n{key}")).collect();
        assert_eq!(kept, format!("{BEGIN}\nAA\n{END}\n"));
    }
}
