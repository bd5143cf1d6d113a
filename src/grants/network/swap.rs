//! Puts secrets in the place of their stand-ins, in a request to the host that they are granted for.

use std::sync::Arc;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::{self, HeaderValue};
use hyper::{Method, Request, Uri};
use memchr::memmem;

use super::route::Target;
use super::scrubber::{Scrubber, replaced};
use crate::grants::variables::Secret;
use crate::util::text::url_encoded;

pub struct Swap {
    /// For the answer.
    pub scrubber: Scrubber,
    /// Why a stand-in went out as it was.
    pub warnings: Vec<String>,
}

/// `secrets` are all of the session's. `is_private` says that nobody on the way can read the request.
pub fn swap<B>(request: &mut Request<B>, secrets: &[Arc<Secret>], target: &Target, is_private: bool) -> Result<Swap> {
    let mut scrubber = Scrubber::default();
    let own: Vec<_> = secrets.iter().filter(|secret| target.name_within(&secret.pattern.host).is_some()).collect();
    // TRACE answers with the request.
    if is_private && request.method() != Method::TRACE {
        for secret in &own {
            put_in(request, secret, &mut scrubber)?;
        }
    }
    for secret in &own {
        scrubber.add_in_each_spelling(&secret.value, &secret.stand_in);
    }
    if !own.is_empty() {
        // Compressed bytes cannot be searched.
        request.headers_mut().insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        request.headers_mut().remove(header::SEC_WEBSOCKET_EXTENSIONS);
    }
    let warning = |secret: &Arc<Secret>| why_left(request, secret, target, is_private);
    Ok(Swap { scrubber, warnings: secrets.iter().filter_map(warning).collect() })
}

fn put_in<B>(request: &mut Request<B>, secret: &Secret, scrubber: &mut Scrubber) -> Result<()> {
    let name = &secret.pattern.name;
    for (_, value) in request.headers_mut().iter_mut().filter(|(header, _)| *header != header::HOST) {
        let swapped = in_header(value.as_bytes(), secret, scrubber);
        *value = HeaderValue::from_bytes(&swapped).with_context(|| format!("{name} cannot stand in a header"))?;
    }
    if let Some(parameter) = &secret.pattern.parameter {
        *request.uri_mut() = in_query(request.uri(), parameter, secret)?;
    }
    Ok(())
}

fn in_header(value: &[u8], secret: &Secret, scrubber: &mut Scrubber) -> Vec<u8> {
    let swapped = |text: &[u8]| replaced(text.into(), secret.stand_in.as_bytes(), secret.value.as_bytes());
    match basic_login(value) {
        Some(login) if swapped(&login) != login => {
            let real = BASE64_STANDARD.encode(swapped(&login));
            scrubber.add(real.clone(), BASE64_STANDARD.encode(login));
            format!("Basic {real}").into()
        }
        _ => swapped(value),
    }
}

fn basic_login(header: &[u8]) -> Option<Vec<u8>> {
    let (scheme, encoded) = header.split_at_checked("Basic ".len())?;
    if !scheme.eq_ignore_ascii_case(b"Basic ") {
        return None;
    }
    BASE64_STANDARD.decode(encoded.trim_ascii()).ok()
}

fn in_query(uri: &Uri, parameter: &str, secret: &Secret) -> Result<Uri> {
    let Some(query) = uri.query() else { return Ok(uri.clone()) };
    let swapped = |pair: &str| match pair.split_once('=') {
        Some((name, value)) if name == parameter || name == url_encoded(parameter) => {
            format!("{name}={}", value.replace(&secret.stand_in, &url_encoded(&secret.value)))
        }
        _ => pair.to_owned(),
    };
    Ok(format!("{}?{}", uri.path(), query.split('&').map(swapped).collect::<Vec<_>>().join("&")).parse()?)
}

/// The server would only say that the key is wrong.
fn why_left<B>(request: &Request<B>, secret: &Secret, target: &Target, is_private: bool) -> Option<String> {
    let has_stand_in = |text: &[u8]| memmem::find(text, secret.stand_in.as_bytes()).is_some();
    let is_in_header = |value: &HeaderValue| {
        has_stand_in(value.as_bytes()) || basic_login(value.as_bytes()).is_some_and(|login| has_stand_in(&login))
    };
    let mut pairs = request.uri().query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let parameter = pairs.find(|(_, value)| has_stand_in(value.as_bytes())).map(|(name, _)| format!("?{name}"));
    if parameter.is_none() && !request.headers().values().any(is_in_header) {
        return None;
    }
    let name = &secret.pattern.name;
    let reason = if !is_private {
        "a secret is sent only over HTTPS, or to loopback".into()
    } else if request.method() == Method::TRACE {
        "a secret is never sent on TRACE".into()
    } else {
        format!("that needs the grant `secret {name}@{target}{}`", parameter.unwrap_or_default())
    };
    Some(format!("{target} got the stand-in of {name}, not its value: {reason}."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::SecretPattern;

    /// The header and the query as they leave, and the warnings.
    fn sent(grant: &str, method: &str, host: &str, is_private: bool) -> String {
        let pattern = SecretPattern::parse(grant).unwrap();
        let secret = Secret { pattern, value: "re/al".into(), stand_in: "fake".into() };
        let request = Request::builder().method(method).uri("/fake?key=fake&other=fake").header("x-key", "a fake");
        let mut request = request.body(()).unwrap();
        let target = Target::of(&host.parse().unwrap(), true).unwrap();
        let warnings = swap(&mut request, &[secret.into()], &target, is_private).unwrap().warnings;
        format!("{:?} {} {}", request.headers()["x-key"], request.uri(), warnings.concat())
    }

    #[test]
    fn a_secret_goes_only_where_its_grant_says() {
        let whole = sent("KEY@a.example?key", "GET", "a.example:443", true);
        assert!(whole.starts_with(r#""a re/al" /fake?key=re%2Fal&other=fake "#), "{whole}");
        assert!(whole.ends_with("`secret KEY@a.example:443?other`."), "{whole}");
        assert!(sent("KEY@a.example", "GET", "a.example:443", true).starts_with(r#""a re/al" /fake?key=fake&"#));
        for (method, host, is_private, reason) in [
            ("TRACE", "a.example:443", true, "TRACE"),
            ("GET", "a.example:80", false, "only over HTTPS"),
            ("GET", "a.example:8443", true, "secret KEY@a.example:8443"),
            ("GET", "b.a.example:443", true, "secret KEY@b.a.example:443"),
        ] {
            let text = sent("KEY@a.example?key", method, host, is_private);
            assert!(!text.contains("real") && !text.contains("re/al") && !text.contains("re%2Fal"), "{text}");
            assert!(text.contains(reason), "{text}");
        }
    }
}
