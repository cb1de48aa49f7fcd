//! One file over HTTP, carried on from wherever an earlier attempt stopped.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::hidden_beside;
use crate::progress::Listener;
use crate::{Error, Result, Stage};

/// How long a server may say nothing.
const PATIENCE: Duration = Duration::from_secs(30);

/// Tries for a transfer that breaks off. A server that cannot be reached, or that refuses, gets one.
const ATTEMPTS: usize = 3;

pub(super) fn download(url: &str, partial: &Path, listener: &Listener) -> Result<()> {
    let agent = agent();
    let mut broken = String::new();
    for _ in 0..ATTEMPTS {
        let (response, offset) = request(&agent, url, partial)?;
        match receive(response, partial, offset, listener)? {
            Ok(()) => return Ok(()),
            Err(cause) => broken = cause.to_string(),
        }
    }
    Err(Error::data(
        url.as_ref(),
        format!("the download broke off ({broken}); run again to carry on from there"),
    ))
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but the alternative is a large C build")]
fn agent() -> Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .user_agent(concat!("tapetum/", env!("CARGO_PKG_VERSION")))
        .timeout_resolve(Some(PATIENCE))
        .timeout_connect(Some(PATIENCE))
        .timeout_per_read(Some(PATIENCE))
        .build()
        .into()
}

/// Asks for what `partial` lacks. Gives the response, and where in the file its body starts.
fn request(agent: &Agent, url: &str, partial: &Path) -> Result<(Response<Body>, u64)> {
    let refuse = |message: String| Error::data(url.as_ref(), message);
    let version_path = hidden_beside(partial, "version");
    let version = fs::read_to_string(&version_path).unwrap_or_default();
    let held = partial.metadata().map_or(0, |metadata| metadata.len());
    let resumes = held > 0 && !version.is_empty();

    // Another crate in the build may switch on compression, which would make byte ranges meaningless.
    let mut request = agent.get(url).header("Accept-Encoding", "identity");
    if resumes {
        // If the file has changed since, the server sends all of the new one.
        request = request.header("Range", format!("bytes={held}-")).header("If-Range", &version);
    }
    let response = request.call().map_err(|cause| {
        refuse(format!("cannot be reached ({cause}); check the connection, or download it and give its path"))
    })?;
    let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
    match response.status() {
        StatusCode::PARTIAL_CONTENT
            if header("content-range").is_some_and(|range| range.starts_with(&format!("bytes {held}-"))) =>
        {
            Ok((response, held))
        }
        StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE if resumes => {
            fs::remove_file(partial).map_err(Error::io(partial))?;
            self::request(agent, url, partial)
        }
        StatusCode::OK if header("content-type").is_some_and(|kind| kind.starts_with("text/html")) => {
            Err(refuse("this is a web page; give the address of the file itself".to_owned()))
        }
        StatusCode::OK => {
            // The old bytes go first, so that they are never on disk under the new version.
            File::create(partial).map_err(Error::io(partial))?;
            let version = header("etag").filter(|tag| !tag.starts_with("W/")).or(header("last-modified"));
            fs::write(&version_path, version.unwrap_or_default()).map_err(Error::io(&version_path))?;
            Ok((response, 0))
        }
        status => Err(refuse(format!("the server answered {status}; check the address"))),
    }
}

/// Appends the body to `partial`. The inner error is the connection's, and the outer the disk's.
fn receive(
    response: Response<Body>,
    partial: &Path,
    mut done: u64,
    listener: &Listener,
) -> Result<std::io::Result<()>> {
    let total = response.body().content_length().map(|length| length.saturating_add(done));
    let mut file = File::options().create(true).append(true).open(partial).map_err(Error::io(partial))?;
    let (mut body, mut buffer) = (response.into_body().into_reader(), vec![0; 1 << 16]);
    loop {
        let length = match body.read(&mut buffer) {
            Ok(0) => return file.sync_all().map(Ok).map_err(Error::io(partial)),
            Ok(length) => length,
            Err(cause) => return Ok(Err(cause)),
        };
        file.write_all(&buffer[..length]).map_err(Error::io(partial))?;
        done += length as u64;
        listener.tell(Stage::Downloading, done, total);
    }
}
