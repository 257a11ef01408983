use std::fmt::{self, Write};

use emberloom_core::{Error, Result};
use ureq::http::Uri;

/// An absolute `http` or `https` address.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Url {
    secure: bool,
    host: String,
    port: u16,
    uri: Uri,
}

impl Url {
    pub(super) fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let (secure, usual_port) = match uri.scheme_str()? {
            "https" => (true, 443),
            "http" => (false, 80),
            _ => return None,
        };
        let (host, port) = (uri.host()?.to_lowercase(), uri.port_u16().unwrap_or(usual_port));
        Some(Self { secure, host, port, uri })
    }

    pub(super) fn uri(&self) -> &Uri {
        &self.uri
    }

    pub(super) fn has_origin_of(&self, other: &Self) -> bool {
        (self.secure, &self.host, self.port) == (other.secure, &other.host, other.port)
    }

    /// Where a `Location` or a `Link` in the answer to this address leads.
    pub(super) fn follow(&self, reference: &str) -> Result<Self> {
        let scheme = if self.secure { "https" } else { "http" };
        let origin = format!("{scheme}://{}:{}", self.host, self.port);
        let path = self.uri.path();
        let absolute = match reference.as_bytes() {
            [b'/', b'/', ..] => format!("{scheme}:{reference}"),
            [b'/', ..] => format!("{origin}{reference}"),
            [b'?', ..] => format!("{origin}{path}{reference}"),
            _ if reference.split(['/', '?']).next().is_some_and(|start| start.contains(':')) => {
                reference.to_owned()
            }
            _ => format!("{origin}{}{reference}", path.trim_end_matches(|c| c != '/')),
        };
        match Self::parse(&absolute) {
            Some(next) if next.secure || !self.secure => Ok(next),
            Some(next) => Err(Error::data(format!("{self} leads to {next}, which is not secure"))),
            None => {
                Err(Error::data(format!("{self} leads to something that is not a web address")))
            }
        }
    }
}

/// Leaves out the query and any password: a storage server's query is a signature.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.secure { "https" } else { "http" }, self.host)?;
        self.uri.port_u16().iter().try_for_each(|port| write!(f, ":{port}"))?;
        f.write_str(self.uri.path())
    }
}

/// Text that prints as one segment of an address's path.
pub(super) struct Segment<'a>(pub(super) &'a str);

impl fmt::Display for Segment<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.bytes().try_for_each(|byte| {
            if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
                f.write_char(byte.into())
            } else {
                write!(f, "%{byte:02X}")
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_scheme_host_and_port_are_one_origin() {
        let base = Url::parse("https://hub.test/a/b?c").unwrap();
        for (reference, path, same) in [
            ("/x", "/x", true),
            ("x?to=https://y", "/a/x", true),
            ("?page=2", "/a/b", true),
            ("https://HUB.test:443/x", "/x", true),
            ("//cdn.hub.test/x", "/x", false),
            ("https://hub.test:444/x", "/x", false),
            ("https://hub.test@other.test/x", "/x", false),
        ] {
            let next = base.follow(reference).unwrap();
            assert_eq!((next.uri().path(), next.has_origin_of(&base)), (path, same), "{reference}");
        }
        assert!(base.follow("http://hub.test/x").is_err());
        assert!(base.follow("ftp://hub.test/x").is_err());
    }
}
