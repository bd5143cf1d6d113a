//! Whether one grant gives what another asks for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use globset::Glob;

use crate::config::{HostName, HostPattern, Ports, SecretPattern};
use crate::protocol::Grant;

pub const LOCALHOST: &str = "localhost";

pub fn covers(held: &Grant, wanted: &Grant) -> bool {
    match (held, wanted) {
        (Grant::Files(held), Grant::Files(wanted)) => held >= wanted,
        (Grant::Git, Grant::Git) => true,
        (Grant::Package(held), Grant::Package(wanted)) => glob_covers(held, wanted),
        (Grant::Tool(held), Grant::Tool(wanted)) => glob_covers(&held.to_lowercase(), &wanted.to_lowercase()),
        (Grant::Host(_) | Grant::Secret(_), Grant::Host(_)) => covers_host(held, wanted),
        (Grant::Secret(held_text), Grant::Secret(wanted_text)) => {
            let parameter = |text: &str| text.split_once('?').map(|(_, parameter)| parameter.to_owned());
            let has_parameter = parameter(wanted_text).is_none_or(|wanted| parameter(held_text) == Some(wanted));
            held.variable() == wanted.variable() && has_parameter && covers_host(held, wanted)
        }
        (Grant::Env(_) | Grant::Port(_), _) => held == wanted,
        _ => false,
    }
}

fn covers_host(held: &Grant, wanted: &Grant) -> bool {
    let host_of = |grant: &Grant| match grant {
        Grant::Secret(text) => SecretPattern::parse(text).ok().map(|secret| secret.host),
        _ => HostPattern::parse(grant.what()).ok(),
    };
    host_of(held).zip(host_of(wanted)).is_some_and(|(held, wanted)| host_covers(&held, &wanted))
}

pub fn host_covers(held: &HostPattern, wanted: &HostPattern) -> bool {
    name_covers(&held.name, &wanted.name) && ports_cover(held.ports, wanted.ports)
}

fn glob_covers(held: &str, wanted: &str) -> bool {
    // A `?` would match the `*` of a wider glob.
    let is_wider = held.contains('?') && wanted.contains('*');
    let matches = || Glob::new(held).is_ok_and(|glob| glob.compile_matcher().is_match(wanted));
    held == wanted || (held.contains(['*', '?', '[', '{']) && !is_wider && matches())
}

fn name_covers(held: &HostName, wanted: &HostName) -> bool {
    match (held, wanted) {
        _ if held == wanted => true,
        (HostName::Address(_), _) => false,
        (HostName::Domain(held), HostName::Address(address)) => held == "*" && is_public(*address),
        (HostName::Domain(held), HostName::Domain(wanted)) => wanted != LOCALHOST && glob_covers(held, wanted),
    }
}

fn ports_cover(held: Ports, wanted: Ports) -> bool {
    held == wanted || matches!((held, wanted), (Ports::Any, _) | (Ports::Web, Ports::One(80 | 443)))
}

/// Any other address may be this machine or its neighbour, and needs a grant that spells it out.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    // "This network", carriers' and VPNs' shared space, protocol assignments, benchmarking, multicast and reserved.
    let is_special =
        matches!(address.octets(), [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
    !(is_special || address.is_loopback() || address.is_private() || address.is_link_local())
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address inside.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public_v4((u32::from(high) << 16 | u32::from(low)).into())
        }
        // So does Teredo, in disguise.
        [0x2001, 0, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::parse_grant;

    fn gives(kind: &str, held: &str, wanted: &str) -> bool {
        covers(&parse_grant(kind, held).unwrap(), &parse_grant(kind, wanted).unwrap())
    }

    #[test]
    fn writing_includes_reading() {
        assert!(gives("files", "write", "read") && !gives("files", "read", "write"));
    }

    #[test]
    fn packages_match_in_any_spelling() {
        assert!(gives("package", "Tiny_*", "tiny.root") && gives("package", "*", "a-*"));
        assert!(!gives("package", "tiny", "tiny-root") && !gives("package", "a?", "a*"));
    }

    #[test]
    fn a_host_without_a_port_has_the_two_of_the_web() {
        let given = [80, 443, 22].map(|port| gives("host", "example.com", &format!("example.com:{port}")));
        assert_eq!(given, [true, true, false]);
        assert!(gives("host", "example.com:*", "example.com:22") && !gives("host", "example.com:443", "example.com"));
    }

    #[test]
    fn a_secret_includes_its_host_and_no_other_secret() {
        let wanted =
            ["KEY@a.example:443", "KEY@a.example?key", "KEY@a.example?other", "KEY@b.example", "OTHER@a.example"];
        assert_eq!(
            wanted.map(|wanted| gives("secret", "KEY@a.example?key", wanted)),
            [true, true, false, false, false]
        );
        let secret = Grant::Secret("KEY@a.example".into());
        let host = Grant::Host("a.example".into());
        assert!(covers(&secret, &host) && !covers(&host, &secret) && !covers(&secret, &Grant::Env("KEY".into())));
    }

    #[test]
    fn a_glob_stays_under_its_domain() {
        let names = ["a.example.com", "a.b.example.com", "example.com", "badexample.com", "a.example.com.test"];
        assert_eq!(names.map(|name| gives("host", "*.example.com", name)), [true, true, false, false, false]);
    }

    #[test]
    fn only_its_own_spelling_gives_a_local_address() {
        let local = "localhost 127.0.0.1 127.9.9.9 2130706433 0.0.0.0 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 \
            169.254.1.1 100.64.0.1 198.18.0.1 224.0.0.1 255.255.255.255 [::1] [::] [fe80::1] [fd00::1] [fec0::1] [ff02::1] \
            [::ffff:10.0.0.1] [::10.0.0.1] [64:ff9b::10.0.0.1] [2002:c0a8:101::1] [2001::1]";
        for name in local.split_whitespace() {
            assert!(!gives("host", "*:*", name) && gives("host", name, name), "{name}");
        }
        for name in ["203.0.113.7", "172.32.0.1", "100.128.0.1", "[2001:db8::1]", "[64:ff9b::203.0.113.7]"] {
            assert!(gives("host", "*", name), "{name}");
        }
    }
}
