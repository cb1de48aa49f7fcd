//! Input past a stated limit is refused, under a cap on memory and processor time.

use std::fs::File;

use super::{Outcome, Scratch};

/// Without the last setting, each thread would reserve addresses for a heap of its own.
const CAPS: &str = "ulimit -v 1000000; ulimit -t 60; export MALLOC_ARENA_MAX=2";

impl Scratch {
    fn capped(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command_under(CAPS, line))
    }

    /// A file that starts with `head`, and takes no room on the disk for the rest of its length.
    fn write_sparse(&self, name: &str, head: &[u8], length: u64) {
        self.write(name, head);
        File::options().write(true).open(self.path(name)).unwrap().set_len(length).unwrap();
    }
}

#[test]
fn a_batch_that_cannot_fit_is_refused_with_a_size_that_does() {
    let scratch = Scratch::new();
    let line = |size| {
        format!("train data --arch small_resnet --epochs 1 --size 320 --threads 1 --batch-size {size}")
    };
    let outcome = scratch.capped(&line("48"));
    outcome.assert_refusal("MiB of memory");
    let size = outcome.stderr.split("give a batch size of ").nth(1).unwrap().split(' ').next().unwrap();
    let outcome = scratch.capped(&line(size));
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
}

#[test]
fn oversized_images_tables_archives_and_model_headers_are_refused() {
    let scratch = Scratch::new();
    scratch.write("data/red/wide.pgm", "P5 20000 20000 255 ");
    scratch.write_sparse("data/red/long.png", b"\x89PNG\r\n\x1a\n", 3 << 30);
    let findings = scratch.capped("check data").stdout;
    assert!(findings.contains("256000000 pixels") && findings.contains("2147483648 bytes"), "{findings}");

    scratch.write_sparse("labels.csv", b"file,label\n", 3 << 30);
    scratch.capped("check labels.csv").assert_refusal("limit");

    // A tar header that promises 7 GiB.
    let mut header = [0; 512];
    for (place, field) in [(0, "a/1.png"), (124, "70000000000"), (148, "        0"), (257, "ustar")] {
        header[place..][..field.len()].copy_from_slice(field.as_bytes());
    }
    let checksum = format!("{:06o}\0", header.iter().map(|&byte| u32::from(byte)).sum::<u32>());
    header[148..155].copy_from_slice(checksum.as_bytes());
    scratch.write("large.tar", header);
    scratch.capped("check large.tar").assert_refusal("limit");

    scratch.write_sparse("model.safetensors", &(2_u64 << 30).to_le_bytes(), 3 << 30);
    scratch.capped("predict model.safetensors data --threads 1").assert_refusal("not a safetensors file");
}
