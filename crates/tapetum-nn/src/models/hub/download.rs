//! One file from the hub into the cache.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Method, Response, StatusCode, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::{Download, Entry, Hub, is_commit};
use crate::file::write_atomically;
use crate::{Error, Result};

/// How long a server may say nothing.
const PATIENCE: Duration = Duration::from_secs(60);

const MOST_REDIRECTS: usize = 10;

/// The header in which the hub names the commit that a revision stands for.
const COMMIT: &str = "x-repo-commit";

impl Hub {
    /// Downloads the file as it is at the `pinned` commit, or else on the main branch.
    pub(super) fn download(&self, entry: &Entry, pinned: Option<&str>) -> Result<PathBuf> {
        let agent = agent();
        let head = self.request(&agent, Method::HEAD, entry, pinned.unwrap_or("main"))?;
        let commit = header(&head, COMMIT).filter(|commit| is_commit(commit)).ok_or_else(|| {
            entry.error(format!(
                "{} does not answer as a hub does; check HF_ENDPOINT and any proxy",
                self.endpoint
            ))
        })?;
        let response = self.request(&agent, Method::GET, entry, commit)?;
        let total = response.body().content_length();
        let mut body = response.into_body().into_reader();
        // Python's client links this path to a blob where it can, and accepts a plain file as well.
        let path = entry.path(commit);
        write_with_folders(&path, |file| {
            let (mut buffer, mut done) = (vec![0; 1 << 16], 0);
            loop {
                (self.listener)(Download { repository: entry.repository, file: entry.file, done, total });
                let broken = |cause| {
                    entry.error(format!("the download of {} broke off ({cause}); try again", entry.file))
                };
                match body.read(&mut buffer).map_err(broken)? {
                    0 => return Ok(()),
                    length => {
                        file.write_all(&buffer[..length]).map_err(Error::io(&path))?;
                        done += length as u64;
                    }
                }
            }
        })?;
        let reference = entry.reference();
        write_with_folders(&reference, |file| {
            file.write_all(commit.as_bytes()).map_err(Error::io(&reference))
        })?;
        Ok(path)
    }

    /// Follows redirects to the file or, for `HEAD`, until a response names the commit: the storage
    /// that the hub redirects to does not know it, and must not see the token.
    fn request(
        &self,
        agent: &Agent,
        method: Method,
        entry: &Entry,
        revision: &str,
    ) -> Result<Response<Body>> {
        let (endpoint, file) = (&self.endpoint, entry.file);
        let refuse = |message: String| Err(entry.error(message));
        let Some(home) = origin(endpoint) else {
            return refuse(format!(
                "{endpoint:?} is not an address such as https://host; correct HF_ENDPOINT"
            ));
        };
        let mut address = format!("{endpoint}/{}/resolve/{revision}/{file}", entry.repository);
        for _ in 0..MOST_REDIRECTS {
            let host = origin(&address).unwrap_or_default();
            let request = if method == Method::HEAD { agent.head(&address) } else { agent.get(&address) };
            let mut request = request.header("Accept-Encoding", "identity");
            if let Some(token) = self.token.as_ref().filter(|_| host == home) {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            let response = request.call().map_err(|cause| {
                entry.error(format!(
                    "{host} cannot be reached ({cause}); check the connection, set HF_ENDPOINT to a mirror, \
                     or give a folder that holds the model"
                ))
            })?;
            let answered = method == Method::HEAD && header(&response, COMMIT).is_some();
            match (response.status(), header(&response, "location")) {
                (status, _) if status == StatusCode::OK || status.is_redirection() && answered => {
                    return Ok(response);
                }
                (status, Some(location)) if status.is_redirection() => {
                    address = if location.starts_with('/') { host + location } else { location.into() };
                }
                (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                    return refuse(
                        "the hub has no such model, or it is private; check the name, or set HF_TOKEN".into(),
                    );
                }
                (StatusCode::NOT_FOUND, _) => {
                    return refuse(format!(
                        "the hub has no such model, or the model has no {file}; check the name"
                    ));
                }
                (status, _) => return refuse(format!("the hub answered {status}; try again later")),
            }
        }
        refuse(format!("{endpoint} redirects without end; check HF_ENDPOINT and any proxy"))
    }
}

fn agent() -> Agent {
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, but its successor is a large C build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider);
    let config = Agent::config_builder().max_redirects(0).http_status_as_error(false).tls_config(tls.build());
    let patience = Some(PATIENCE);
    let config = config.timeout_resolve(patience).timeout_connect(patience).timeout_per_read(patience);
    config.user_agent(concat!("tapetum/", env!("CARGO_PKG_VERSION"))).build().into()
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The scheme, host and port of an address.
fn origin(address: &str) -> Option<String> {
    let address: Uri = address.parse().ok()?;
    Some(format!("{}://{}", address.scheme()?, address.authority()?))
}

fn write_with_folders(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(Error::io(folder))?;
    write_atomically(path, fill)
}
