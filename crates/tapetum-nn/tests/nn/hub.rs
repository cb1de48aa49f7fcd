//! Downloads, from servers that the tests start on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use tapetum::models::{Hub, Pretrained};
use tapetum::nn::Module;
use tempfile::{TempDir, tempdir};

use crate::pretrained;
use crate::support::{assert_error, bits};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Sends `responses` in turn, and hangs up on any request after them.
struct Server {
    address: String,
    requests: Receiver<String>,
}

impl Server {
    fn new(responses: Vec<Vec<u8>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap());
        let (sender, requests) = channel();
        thread::spawn(move || {
            let mut responses = responses.into_iter();
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let _ = sender.send(lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n"));
                let _ = stream.write_all(&responses.next().unwrap_or_default());
            }
        });
        Self { address, requests }
    }

    fn hub(&self) -> (Hub, TempDir) {
        let cache = tempdir().unwrap();
        (Hub::new(cache.path()).endpoint(&self.address), cache)
    }

    fn requests(&self) -> Vec<String> {
        self.requests.try_iter().collect()
    }
}

fn response(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "HTTP/1.1 {status} X\r\n{headers}connection: close\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

/// The answers to `HEAD` and then to `GET`.
fn file(body: &[u8]) -> Vec<Vec<u8>> {
    vec![response(200, &format!("x-repo-commit: {COMMIT}\r\n"), b""), response(200, "", body)]
}

#[test]
fn a_model_is_downloaded_once_into_the_shared_layout() {
    let (folder, weights) = (tempdir().unwrap(), pretrained::weights());
    weights.save(folder.path().join("weights")).unwrap();
    let bytes = fs::read(folder.path().join("weights")).unwrap();
    let server = Server::new([file(pretrained::config().to_string().as_bytes()), file(&bytes)].concat());
    let ((hub, cache), (sender, progress)) = (server.hub(), channel());
    let hub = hub.on_progress(move |download| sender.send((download.done, download.total)).unwrap());

    for hub in [hub.clone(), hub.clone(), hub.offline(true)] {
        let loaded = Pretrained::load_from("owner/tiny", &hub).unwrap();
        assert_eq!((bits(&loaded.original().weights()), &*loaded.origin), (bits(&weights), "owner/tiny"));
    }
    let requests = server.requests();
    let expected = [
        "HEAD /owner/tiny/resolve/main/config.json".into(),
        format!("GET /owner/tiny/resolve/{COMMIT}/config.json"),
        format!("HEAD /owner/tiny/resolve/{COMMIT}/model.safetensors"),
        format!("GET /owner/tiny/resolve/{COMMIT}/model.safetensors"),
    ];
    assert_eq!(Vec::from_iter(requests.iter().flat_map(|request| request.split(" HTTP").next())), expected);
    let repository = cache.path().join("models--owner--tiny");
    assert_eq!(fs::read_to_string(repository.join("refs/main")).unwrap(), COMMIT);
    assert!(fs::read(repository.join("snapshots").join(COMMIT).join("model.safetensors")).unwrap() == bytes);
    assert_eq!(progress.try_iter().last(), Some((bytes.len() as u64, Some(bytes.len() as u64))));
}

#[test]
fn redirects_are_followed_and_only_the_hub_sees_the_token() {
    let storage = Server::new(vec![response(200, "", b"weights")]);
    let elsewhere = format!("x-repo-commit: {COMMIT}\r\nlocation: {}/blob\r\n", storage.address);
    let renamed = [response(307, "location: /new/name\r\n", b""), response(302, &elsewhere, b"")];
    let server = Server::new([renamed.clone(), renamed].concat());
    let (hub, _cache) = server.hub();
    let path = hub.token("secret").fetch("owner/old", "file").unwrap();
    assert_eq!(fs::read(path).unwrap(), b"weights");
    let has_token = |server: &Server| {
        Vec::from_iter(server.requests().iter().map(|request| request.contains("Bearer secret")))
    };
    assert_eq!((has_token(&server), has_token(&storage)), (vec![true; 4], vec![false]));
}

#[test]
fn a_broken_download_leaves_nothing_and_the_next_one_works() {
    let mut responses = [file(&[7; 1000]), file(&[7; 1000])].concat();
    responses[1].pop();
    let server = Server::new(responses);
    let (hub, cache) = server.hub();
    assert_error(hub.fetch("owner/name", "file"), &["owner/name", "broke off"]);
    assert_eq!(
        fs::read_dir(cache.path().join("models--owner--name/snapshots").join(COMMIT)).unwrap().count(),
        0
    );
    assert_eq!(fs::read(hub.fetch("owner/name", "file").unwrap()).unwrap(), [7; 1000]);
}

#[test]
fn each_failure_is_one_line_and_caches_nothing() {
    let cases = [
        (vec![], "cannot be reached"),
        (vec![response(401, "", b"")], "set HF_TOKEN"),
        (vec![response(404, "", b"")], "no such model"),
        (vec![response(503, "", b"")], "503"),
        (vec![response(200, "content-type: text/html\r\n", b"")], "does not answer as a hub does"),
        (vec![response(200, "x-repo-commit: ../../outside\r\n", b"")], "does not answer as a hub does"),
        (vec![response(302, "location: /again\r\n", b""); 10], "redirects without end"),
    ];
    for (responses, message) in cases {
        let (hub, cache) = Server::new(responses).hub();
        assert_error(Pretrained::load_from("resnet18", &hub), &["timm/resnet18.tv_in1k", message]);
        assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
    }
}

#[test]
fn no_request_is_made_offline_or_for_a_name_that_is_not_one() {
    let server = Server::new(Vec::new());
    let (hub, _cache) = server.hub();
    assert_error(hub.clone().offline(true).fetch("owner/name", "file"), &["HF_HUB_OFFLINE"]);
    assert_error(hub.clone().endpoint("").fetch("owner/name", "file"), &["correct HF_ENDPOINT"]);
    for (repository, file) in [("../name", "file"), ("owner/name?x", "file"), ("owner/name", "../file")] {
        assert_error(hub.fetch(repository, file), &["not a hub id"]);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn the_weights_of_an_unknown_network_are_not_downloaded() {
    let server = Server::new(file(br#"{"architecture": "resnet50d"}"#));
    let (hub, _cache) = server.hub();
    assert_error(Pretrained::load_from("timm/resnet50d.ra2_in1k", &hub), &["not implemented"]);
    assert_eq!(server.requests().len(), 2);
}
