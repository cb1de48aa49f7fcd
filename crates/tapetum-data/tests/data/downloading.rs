//! Downloads, against a server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use tapetum_data::{Source, SourceOptions, Stage};
use xxhash_rust::xxh3::xxh3_64;

use crate::fetching::{fetcher, pictures, tar};
use crate::idx::pair;
use crate::support::{Folder, assert_refused, gzip, labelled};

#[derive(Default)]
struct Site {
    /// A request gets the first file whose name is in its path.
    files: Vec<(&'static str, Vec<u8>)>,
    /// The connection closes after this many bytes of a body.
    breaks_after: Option<usize>,
    /// The first byte of each body that was sent.
    starts: Vec<usize>,
}

impl Site {
    fn answer(&mut self, request: &[String]) -> Vec<u8> {
        let Some((name, file)) = self.files.iter().find(|(name, _)| request[0].contains(name)) else {
            return b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".to_vec();
        };
        let header = |name: &str| request.iter().find_map(|line| line.strip_prefix(name));
        let tag = format!("\"{}\"", xxh3_64(file));
        let range = header("range: bytes=").filter(|_| header("if-range: ") == Some(&tag));
        let start: usize = range.map_or(0, |range| range.trim_end_matches('-').parse().unwrap());
        let status = match start {
            0 => "200 OK".to_owned(),
            _ => format!(
                "206 Partial Content\r\nContent-Range: bytes {start}-{}/{}",
                file.len() - 1,
                file.len()
            ),
        };
        let kind = if name.ends_with("html") { "text/html" } else { "application/octet-stream" };
        let length = file.len() - start;
        let head = format!(
            "HTTP/1.1 {status}\r\nETag: {tag}\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n"
        );
        self.starts.push(start);
        [head.as_bytes(), &file[start..][..self.breaks_after.unwrap_or(length).min(length)]].concat()
    }
}

fn serve(files: Vec<(&'static str, Vec<u8>)>, breaks_after: Option<usize>) -> (String, Arc<Mutex<Site>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let site = Arc::new(Mutex::new(Site { files, breaks_after, ..Site::default() }));
    let served = Arc::clone(&site);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map(|line| line.unwrap().to_lowercase());
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let answer = served.lock().unwrap().answer(&request);
            stream.write_all(&answer).ok();
        }
    });
    (address, site)
}

#[test]
fn a_url_is_downloaded_once_with_progress() {
    let archive = gzip(&tar(&pictures(&["cat/1.png", "dog/2.png"])));
    let (folder, length) = (Folder::new(), archive.len() as u64);
    let (address, site) = serve(vec![("pets.tgz", archive)], None);
    let heard = Arc::new(Mutex::new(Vec::new()));
    let listener = Arc::clone(&heard);
    let fetcher = fetcher(&folder).on_progress(move |progress| {
        listener.lock().unwrap().push((progress.stage, progress.done, progress.total))
    });
    for _ in 0..2 {
        let source = Source::open_with(
            format!("{address}/pets.tgz?dl=1"),
            &SourceOptions::default().fetcher(fetcher.clone()),
        );
        assert_eq!(labelled(&source.unwrap()), ["cat/1.png=cat", "dog/2.png=dog"]);
    }
    assert_eq!(site.lock().unwrap().starts, [0]);
    let heard = heard.lock().unwrap();
    assert!(
        heard.contains(&(Stage::Downloading, length, Some(length)))
            && heard.contains(&(Stage::Unpacking, 2, Some(2)))
    );
}

#[test]
fn an_interrupted_download_carries_on() {
    let (folder, contents) = (Folder::new(), (0..250).collect::<Vec<u8>>());
    let (address, site) = serve(vec![("table.csv", contents.clone())], Some(50));
    let fetch = || fetcher(&folder).fetch(format!("{address}/table.csv"));
    assert_refused(fetch(), "broke off");
    assert_eq!(std::fs::read(fetch().unwrap()).unwrap(), contents);
    assert_eq!(site.lock().unwrap().starts, [0, 50, 100, 150, 200]);
}

#[test]
fn a_file_that_changed_meanwhile_starts_again() {
    let folder = Folder::new();
    let (address, site) = serve(vec![("table.csv", vec![1; 250])], Some(50));
    let fetch = || fetcher(&folder).fetch(format!("{address}/table.csv"));
    assert_refused(fetch(), "broke off");
    *site.lock().unwrap() = Site { files: vec![("table.csv", vec![2; 250])], ..Site::default() };
    assert_eq!(std::fs::read(fetch().unwrap()).unwrap(), [2; 250]);
}

#[test]
fn what_is_not_a_file_is_refused() {
    let folder = Folder::new();
    let (address, _) = serve(vec![("share.html", b"<html>Sign in</html>".to_vec())], None);
    assert_refused(fetcher(&folder).fetch(format!("{address}/gone.zip")), "404");
    assert_refused(fetcher(&folder).fetch(format!("{address}/share.html")), "a web page");
}

#[test]
fn named_data_sets_come_labelled() {
    let pets =
        pictures(&["oxford-iiit-pet/images/pug_1.jpg", "oxford-iiit-pet/annotations/trimaps/pug_1.png"]);
    let [images, labels] = pair(2, 0).map(|bytes| gzip(&bytes));
    let (address, _) = serve(
        vec![("/pets/oxford-iiit-pet.tgz", gzip(&tar(&pets))), ("-images-", images), ("-labels-", labels)],
        None,
    );
    let folder = Folder::new();
    let options = SourceOptions::default().fetcher(fetcher(&folder).mirror(address));
    let open = |name| labelled(&Source::open_with(name, &options).unwrap());
    assert_eq!(open("pets"), ["pug_1.jpg=pug"]);
    assert_eq!(
        open("fashion-mnist"),
        ["train/0=T-shirt/top", "train/1=Trouser", "t10k/0=T-shirt/top", "t10k/1=Trouser"]
    );
}
