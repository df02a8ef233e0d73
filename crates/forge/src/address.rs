//! Where a repository is, derived from the URL of a remote or of a web page.

use gix_url::Scheme;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    scheme: Scheme,
    /// Includes the port, unless that is an SSH port.
    pub(crate) host: String,
    /// What comes before the owner: a forge's subpath, or a group's parents. It is usually empty.
    pub(crate) prefix: String,
    pub(crate) owner: String,
    pub(crate) name: String,
}

impl Address {
    /// `None` for a local path, or a URL that does not end in `OWNER/NAME`.
    pub(crate) fn parse(url: &str) -> Option<Self> {
        let url = gix_url::parse(url).ok()?;
        let path = std::str::from_utf8(url.original_path()).ok()?.trim_matches('/');
        let mut segments = path.strip_suffix(".git").unwrap_or(path).rsplitn(3, '/');
        let name = segments.next()?.to_owned();
        let owner = segments.next()?.to_owned();
        if !is_path_segment(&name) || !is_path_segment(&owner) {
            return None;
        }
        let mut host = url.host()?.to_ascii_lowercase();
        if matches!(url.scheme, Scheme::Http | Scheme::Https) {
            host.extend(url.port.map(|port| format!(":{port}")));
        }
        let prefix = segments.next().map(|prefix| format!("/{prefix}")).unwrap_or_default();
        Some(Self { scheme: url.scheme, host, prefix, owner, name })
    }

    /// The root of the forge's web pages. For an SSH remote this is a guess.
    pub(crate) fn web_root(&self) -> String {
        match self.scheme {
            Scheme::Http => format!("http://{}{}", self.host, self.prefix),
            Scheme::Https => format!("https://{}{}", self.host, self.prefix),
            _ => format!("https://{}", self.host),
        }
    }

    pub(crate) fn full_name(&self) -> String {
        format!("{}/{}", self.owner, self.name)
    }
}

/// Whether `text` can be one segment of a route without escaping.
pub(crate) fn is_path_segment(text: &str) -> bool {
    !text.trim_matches('.').is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> Option<String> {
        let address = Address::parse(url)?;
        Some(format!("{} {} {}", address.host, address.web_root(), address.full_name()))
    }

    #[test]
    fn every_form_of_remote_url_is_parsed_and_its_password_dropped() {
        for url in [
            "git@Example.com:a/b.git",
            "ssh://git@example.com:2222/a/b",
            "git@example.com:srv/git/a/b",
            "https://me:pw@example.com/a/b.git/",
        ] {
            assert_eq!(parse(url).unwrap(), "example.com https://example.com a/b");
        }
        assert_eq!(
            parse("http://example.com:3000/git/a/b").unwrap(),
            "example.com:3000 http://example.com:3000/git a/b"
        );
        assert_eq!(parse("http://[::1]:3000/a/b").unwrap(), "[::1]:3000 http://[::1]:3000 a/b");
        for url in [
            "/srv/a/b.git",
            "file:///srv/a/b",
            "../a:b/c",
            "https://example.com/a",
            "https://example.com/../b",
        ] {
            assert_eq!(parse(url), None, "{url}");
        }
    }
}
