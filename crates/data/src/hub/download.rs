//! One file's content, continued where a connection broke, and checked.

use std::io::{self, Read, Write};

use emberloom_core::{Error, Result};
use sha2::{Digest, Sha256};

use super::client::{Client, Failure, header};
use super::listing::RemoteFile;

use super::url::Url;

/// Writes `file` to `sink`. After an error, what was written must be thrown away.
pub(super) fn download(
    client: &Client,
    url: &Url,
    file: &RemoteFile,
    sink: &mut dyn Write,
) -> Result<()> {
    let mut download = Download { sink, size: file.size, received: 0, hash: Sha256::new() };
    loop {
        let before = download.received;
        match client.retry(|| download.resume(client, url)) {
            Ok(()) => break,
            // A large file may break often. Only retries that bring nothing use up the patience.
            Err(Failure::Transient(..)) if download.received > before => {}
            Err(failure) => return Err(failure.into()),
        }
    }
    let found = format!("{:x}", download.hash.finalize());
    match file.sha256() {
        Some(listed) if listed != found => Err(Error::data(format!(
            "its SHA-256 is {found}, but the Hub lists {listed}; it was not kept, so run again"
        ))),
        _ => Ok(()),
    }
}

struct Download<'a> {
    sink: &'a mut dyn Write,
    size: u64,
    received: u64,
    hash: Sha256,
}

impl Download<'_> {
    fn resume(&mut self, client: &Client, url: &Url) -> Result<(), Failure> {
        if self.received == self.size {
            return Ok(());
        }
        let (url, response) = client.get(url, self.received)?;
        let broken = |cause: io::Error| Failure::broken(&url, cause);
        // A server may ignore the range, and start from the beginning.
        let start = header(&response, "content-range").and_then(range_start).unwrap_or(0);
        let repeated = self.received.checked_sub(start).ok_or_else(|| {
            Error::data(format!("{url} sent from byte {start}, not from {}", self.received))
        })?;
        let mut body = response.into_body().into_reader();
        io::copy(&mut body.by_ref().take(repeated), &mut io::sink()).map_err(broken)?;

        let mut buffer = vec![0; 1 << 16];
        while let count @ 1.. = body.read(&mut buffer).map_err(broken)? {
            self.received += count as u64;
            if self.received > self.size {
                let size = self.size;
                return Err(Error::data(format!("{url} sent more than its {size} bytes")).into());
            }
            self.hash.update(&buffer[..count]);
            self.sink
                .write_all(&buffer[..count])
                .map_err(|cause| Error::from(cause).context("cannot write to the cache"))?;
        }
        if self.received < self.size {
            let cause = format_args!("it ends after {} of {} bytes", self.received, self.size);
            return Err(Failure::broken(&url, cause));
        }
        Ok(())
    }
}

/// The 5 of `bytes 5-9/10`.
fn range_start(range: &str) -> Option<u64> {
    range.strip_prefix("bytes ")?.split_once('-')?.0.parse().ok()
}
