//! Where a repository is, derived from the URL of a remote or of a web page.

use gix_url::Scheme;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RepoAddress {
    scheme: Scheme,
    /// Includes the port, unless that is an SSH port.
    pub(crate) host: String,
    /// What comes before the owner: a forge's subpath, or a group's parents. It is usually empty.
    pub(crate) prefix: String,
    pub(crate) owner: String,
    pub(crate) name: String,
}

impl RepoAddress {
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

    /// The same for a forge that has subgroups: all of the path after that of the forge's own `url`,
    /// if it has one, belongs to the owner.
    pub(crate) fn with_groups(self, url: Option<&str>) -> Self {
        let subpath = url.and_then(|url| url.splitn(4, '/').nth(3));
        let subpath = subpath.map(|subpath| format!("/{subpath}")).unwrap_or_default();
        let path = format!("{}/{}", self.prefix, self.owner);
        match path.strip_prefix(&format!("{subpath}/")) {
            Some(owner) => Self { owner: owner.to_owned(), prefix: subpath, ..self },
            None => Self { owner: path[1..].to_owned(), prefix: String::new(), ..self },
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
        let address = RepoAddress::parse(url)?;
        Some(format!("{} {} {}", address.host, address.web_root(), address.full_name()))
    }

    #[test]
    fn subgroups_are_told_from_the_path_that_the_forge_is_below() {
        let split = |url, root| {
            let address = RepoAddress::parse(url).unwrap().with_groups(root);
            format!("{} {}", address.web_root(), address.full_name())
        };
        assert_eq!(split("https://example.com/a/b/c.git", None), "https://example.com a/b/c");
        let root = Some("https://example.com/git");
        assert_eq!(split("https://example.com/git/a/b/c", root), "https://example.com/git a/b/c");
        assert_eq!(split("git@example.com:gitter/b/c", root), "https://example.com gitter/b/c");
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
