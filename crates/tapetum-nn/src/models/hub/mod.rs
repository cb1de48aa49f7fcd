//! The Hugging Face hub, and the cache that is shared with its other clients.

#[cfg(feature = "hub")]
mod download;

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, fmt, fs};

use crate::{Error, Result};

/// How far a download has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Download<'a> {
    /// The model's hub id.
    pub repository: &'a str,
    /// The file's name.
    pub file: &'a str,
    /// The bytes so far.
    pub done: u64,
    /// The file's length, if the server gave it.
    pub total: Option<u64>,
}

type Listener = Arc<dyn Fn(Download) + Send + Sync>;

/// Fetches models' files into a cache. A file that is there already costs no request.
#[derive(Clone)]
#[cfg_attr(not(feature = "hub"), allow(dead_code, reason = "only downloads use the token and the listener"))]
pub struct Hub {
    cache: PathBuf,
    endpoint: String,
    token: Option<String>,
    offline: bool,
    listener: Listener,
}

impl Hub {
    /// The public hub with `cache` as its folder, whatever the environment says.
    pub fn new(cache: impl Into<PathBuf>) -> Self {
        let endpoint = "https://huggingface.co".into();
        Self { cache: cache.into(), endpoint, token: None, offline: false, listener: Arc::new(|_| {}) }
    }

    /// Follows `HF_HUB_CACHE`, `HF_HOME`, `XDG_CACHE_HOME`, `HF_ENDPOINT`, `HF_HUB_OFFLINE` and
    /// `HF_TOKEN`, as Python's client does.
    pub fn from_environment() -> Self {
        Self::from_variables(|name| env::var(name).ok())
    }

    fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Self {
        let variable = |name| lookup(name).filter(|value| !value.is_empty());
        let user = env::home_dir().unwrap_or_default();
        let folder = |name| {
            variable(name)
                .map(|path| path.strip_prefix("~/").map_or(PathBuf::from(&path), |rest| user.join(rest)))
        };
        let caches = folder("XDG_CACHE_HOME").unwrap_or(user.join(".cache"));
        let home = folder("HF_HOME").unwrap_or(caches.join("huggingface"));
        let is_true = |value: String| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str());
        let hub = Self::new(folder("HF_HUB_CACHE").unwrap_or(home.join("hub")));
        let hub = variable("HF_ENDPOINT").into_iter().fold(hub, Self::endpoint);
        let hub = variable("HF_TOKEN").into_iter().fold(hub, Self::token);
        hub.offline(variable("HF_HUB_OFFLINE").is_some_and(is_true))
    }

    /// Uses a mirror.
    pub fn endpoint(self, address: impl AsRef<str>) -> Self {
        Self { endpoint: address.as_ref().trim_end_matches('/').into(), ..self }
    }

    /// Sends a token for private or gated models, to the endpoint and to no host that it redirects to.
    pub fn token(self, token: impl AsRef<str>) -> Self {
        Self { token: Some(token.as_ref().trim().into()), ..self }
    }

    /// Makes no request at all, and uses only the cache.
    pub fn offline(self, offline: bool) -> Self {
        Self { offline, ..self }
    }

    /// Calls `listener` as each download advances.
    pub fn on_progress(self, listener: impl Fn(Download) + Send + Sync + 'static) -> Self {
        Self { listener: Arc::new(listener), ..self }
    }

    /// The path of a repository's `file` in the cache, after downloading it if need be. All files of
    /// a repository come from the commit that its first one came from.
    pub fn fetch(&self, repository: &str, file: &str) -> Result<PathBuf> {
        let entry = Entry {
            folder: self.cache.join(format!("models--{}", repository.replace('/', "--"))),
            repository,
            file,
        };
        if !(Self::is_repository(repository) && file.split('/').all(is_name)) {
            return Err(
                entry.error(format!("this and {file:?} are not a hub id (owner/name) and a file in it"))
            );
        }
        let commit = fs::read_to_string(entry.reference()).ok();
        let commit = commit.as_deref().map(str::trim).filter(|commit| is_commit(commit));
        if let Some(path) = commit.map(|commit| entry.path(commit)).filter(|path| path.is_file()) {
            return Ok(path);
        }
        #[cfg(feature = "hub")]
        if !self.offline {
            return self.download(&entry, commit);
        }
        let reason = if self.offline {
            "HF_HUB_OFFLINE is set; unset it"
        } else {
            "this build lacks the feature `hub`; enable it"
        };
        let cache = self.cache.display();
        Err(entry
            .error(format!("{file} is not in {cache}, and {reason}, or give a folder that holds the model")))
    }

    /// Whether `name` has the form `owner/name`.
    pub(super) fn is_repository(name: &str) -> bool {
        name.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name))
    }
}

/// Leaves the token out.
impl fmt::Debug for Hub {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut fields = formatter.debug_struct("Hub");
        fields.field("cache", &self.cache).field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}

/// One file's place in the cache.
struct Entry<'a> {
    folder: PathBuf,
    repository: &'a str,
    file: &'a str,
}

impl Entry<'_> {
    /// The file that holds the commit of the main branch.
    fn reference(&self) -> PathBuf {
        self.folder.join("refs").join("main")
    }

    fn path(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit).join(self.file)
    }

    fn error(&self, message: String) -> Error {
        Error::Hub { repository: self.repository.into(), message }
    }
}

/// Whether `text` is safe as one part of a path and of an address.
fn is_name(text: &str) -> bool {
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    !text.is_empty() && !text.starts_with('.') && text.chars().all(allowed)
}

fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.chars().all(|letter| letter.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hub(variables: &[(&str, &str)]) -> Hub {
        Hub::from_variables(|name| {
            variables.iter().find(|(own, _)| *own == name).map(|(_, value)| value.to_string())
        })
    }

    #[test]
    fn the_most_specific_variable_places_the_cache() {
        let variables = [("HF_HUB_CACHE", "/a"), ("HF_HOME", "/b"), ("XDG_CACHE_HOME", "/c")];
        let default = env::home_dir().unwrap_or_default().join(".cache/huggingface/hub");
        let expected = ["/a".into(), "/b/hub".into(), "/c/huggingface/hub".into(), default.clone()];
        assert_eq!([0, 1, 2, 3].map(|first| hub(&variables[first..]).cache), expected);
        assert_eq!(hub(&[("HF_HOME", "")]).cache, default);
        assert_eq!(hub(&[("HF_HOME", "~/.cache/huggingface")]).cache, default);
    }

    #[test]
    fn the_environment_gives_the_endpoint_token_and_offline_switch() {
        let set = hub(&[
            ("HF_ENDPOINT", "https://mirror.invalid/"),
            ("HF_TOKEN", "secret\n"),
            ("HF_HUB_OFFLINE", "True"),
        ]);
        assert_eq!(
            (&*set.endpoint, set.token.as_deref(), set.offline),
            ("https://mirror.invalid", Some("secret"), true)
        );
        assert!(!format!("{set:?}").contains("secret"));
        assert!(!hub(&[("HF_HUB_OFFLINE", "0")]).offline);
    }
}
