//! One file from the hub into the cache.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Response, StatusCode, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::{Download, Entry, Hub, is_commit};
use crate::file::write_atomically;
use crate::{Error, Result};

/// How long a server may say nothing.
const PATIENCE: Duration = Duration::from_secs(60);

const MOST_REDIRECTS: usize = 10;

impl Hub {
    /// Downloads the file as it is at the `pinned` commit, or else on the main branch.
    pub(super) fn download(&self, entry: &Entry, pinned: Option<&str>) -> Result<PathBuf> {
        let (response, commit) = self.request(entry, pinned.unwrap_or("main"))?;
        let total = response.body().content_length();
        let mut body = response.into_body().into_reader();
        // Python's client links this path to a blob where it can, and accepts a plain file as well.
        let path = entry.path(&commit);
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

    /// The response that holds the file, and its commit. Redirects are followed here, since only the
    /// hub's own response names the commit, and only the hub may see the token.
    fn request(&self, entry: &Entry, revision: &str) -> Result<(Response<Body>, String)> {
        let (endpoint, file) = (&self.endpoint, entry.file);
        let refuse = |message: String| Err(entry.error(message));
        let Some(home) = origin(endpoint) else {
            return refuse(format!(
                "{endpoint:?} is not an address such as https://host; correct HF_ENDPOINT"
            ));
        };
        let mut address = format!("{endpoint}/{}/resolve/{revision}/{file}", entry.repository);
        let (agent, mut commit) = (agent(), None);
        for _ in 0..MOST_REDIRECTS {
            let host = origin(&address).unwrap_or_default();
            let mut request = agent.get(&address).header("Accept-Encoding", "identity");
            if let Some(token) = self.token.as_ref().filter(|_| host == home) {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            let response = request.call().map_err(|cause| {
                entry.error(format!(
                    "{host} cannot be reached ({cause}); check the connection, set HF_ENDPOINT to a mirror, \
                     or give a folder that holds the model"
                ))
            })?;
            let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
            commit = commit.or(header("x-repo-commit").filter(|commit| is_commit(commit)).map(String::from));
            match (response.status(), header("location"), &commit) {
                (StatusCode::OK, _, Some(commit)) => return Ok((response, commit.clone())),
                (StatusCode::OK, ..) => {
                    return refuse(format!(
                        "{endpoint} does not answer as a hub does; check HF_ENDPOINT and any proxy"
                    ));
                }
                (status, Some(location), _) if status.is_redirection() => {
                    address = if location.starts_with('/') { host + location } else { location.into() };
                }
                (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, ..) => {
                    return refuse(
                        "the hub has no such model, or it is private; check the name, or set HF_TOKEN".into(),
                    );
                }
                (StatusCode::NOT_FOUND, ..) => {
                    return refuse(format!(
                        "the hub has no such model, or the model has no {file}; check the name"
                    ));
                }
                (status, ..) => return refuse(format!("the hub answered {status}; try again later")),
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
