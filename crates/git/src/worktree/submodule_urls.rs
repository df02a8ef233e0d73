//! Relative URLs in `.gitmodules`. git resolves those only as it writes them to the config.

use crate::Result;
use crate::repo::Repo;

pub(super) fn is_relative(url: &str) -> bool {
    url.starts_with("./") || url.starts_with("../")
}

/// Each `../` removes the last part of `base`, which in `host:path` may be all of the path.
pub(super) fn resolve(base: &str, relative: &str) -> String {
    let mut url = format!("{}/", base.trim_end_matches('/'));
    let mut rest = relative;
    while is_relative(rest) {
        if rest.starts_with("../") {
            let parent = url.trim_end_matches('/');
            let separator = parent.rfind('/').or_else(|| parent.rfind(':'));
            url.truncate(separator.map_or(url.len(), |index| index + 1));
        }
        rest = &rest.trim_start_matches('.')[1..];
    }
    url + rest.trim_end_matches('/')
}

impl Repo {
    /// The URL of its remote, or with none the path of the user's checkout.
    pub(super) fn base_of_submodule_urls(&self) -> Result<String> {
        let checkout = self.users_checkout().to_string_lossy().into_owned();
        let Some(remote) = self.usual_remote()? else { return Ok(checkout) };
        Ok(match self.git("config").arg(format!("remote.{remote}.url")).maybe()? {
            Some(url) if is_relative(&url) => resolve(&checkout, &url),
            Some(url) => url,
            None => checkout,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_url_starts_from_its_superprojects() {
        let cases = [
            ("https://example.com/team/app.git", "../lib.git", "https://example.com/team/lib.git"),
            ("https://example.com/team/app/", "../../other/lib/", "https://example.com/other/lib"),
            ("git@example.com:team/app", "./../lib", "git@example.com:team/lib"),
            ("git@example.com:app", "../lib", "git@example.com:lib"),
            ("/src/app", "./lib", "/src/app/lib"),
            ("/app", "../.lib", "/.lib"),
        ];
        for (base, relative, url) in cases {
            assert_eq!(resolve(base, relative), url);
        }
    }
}
