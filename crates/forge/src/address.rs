//! Where a repository is, going by the address of a remote or of a page.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// With its port, unless that is one for SSH.
    pub host: String,
    /// Of the forge's pages, as far as the address tells.
    pub root: String,
    pub owner: String,
    pub name: String,
}

impl Address {
    /// `None` for a path on this machine.
    pub fn parse(url: &str) -> Option<Self> {
        let (scheme, authority, path) = match url.split_once("://") {
            Some((scheme, rest)) => {
                rest.split_once('/').map(|(host, path)| (scheme, host, path))?
            }
            None => url.split_once(':').map(|(host, path)| ("ssh", host, path))?,
        };
        let host = authority.rsplit('@').next()?.to_ascii_lowercase();
        let path = path.trim_matches('/');
        let mut parts = path.strip_suffix(".git").unwrap_or(path).rsplitn(3, '/');
        let (name, owner, prefix) = (parts.next()?, parts.next()?, parts.next());
        let is_plain = |part: &str| {
            !part.trim_matches('.').is_empty()
                && part.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(&it))
        };
        let (host, root) = match scheme {
            "http" | "https" => {
                let prefix = prefix.map(|prefix| format!("/{prefix}")).unwrap_or_default();
                (host.clone(), format!("{scheme}://{host}{prefix}"))
            }
            _ => host.split(':').next().map(|host| (host.to_owned(), format!("https://{host}")))?,
        };
        (is_plain(name) && is_plain(owner) && !host.is_empty() && !host.contains('/'))
            .then(|| Self { host, root, owner: owner.to_owned(), name: name.to_owned() })
    }

    pub(crate) fn full_name(&self) -> String {
        format!("{}/{}", self.owner, self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_remote_is_read_and_its_password_dropped() {
        let read = |url| {
            Address::parse(url).map(|it| format!("{} {} {}", it.host, it.root, it.full_name()))
        };
        for url in [
            "git@Example.com:a/b.git",
            "ssh://git@example.com:2222/a/b",
            "https://me:pw@example.com/a/b.git/",
        ] {
            assert_eq!(read(url).unwrap(), "example.com https://example.com a/b");
        }
        assert_eq!(
            read("http://example.com:3000/git/a/b").unwrap(),
            "example.com:3000 http://example.com:3000/git a/b"
        );
        for url in [
            "/srv/a/b.git",
            "file:///srv/a/b",
            "../a:b/c",
            "https://example.com/a",
            "https://example.com/../b",
        ] {
            assert_eq!(read(url), None, "{url}");
        }
    }
}
