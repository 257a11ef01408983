//! Finds source code on this machine, to train on without a download.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, iter};

use emberloom_core::{Error, ErrorKind, Result};
use walkdir::WalkDir;

const MOST_BYTES: u64 = 20_000_000;
/// Larger files are generated tables and bindings.
const LARGEST_FILE: u64 = 1_000_000;

/// Finds source files on this machine, for a program that must run with no data and no network.
///
/// It takes the first of these that has any, up to 20 MB:
///
/// 1. The top-level files of Python's standard library. It runs `python3`, then `python`, to ask.
/// 2. Rust's standard library, if the toolchain has its sources. It runs `rustc` to ask.
/// 3. The crates that Cargo has downloaded.
///
/// ```no_run
/// let found = emberloom_data::find_source_code()?;
/// println!("training on {found}");
/// let files = emberloom_data::DataFiles::open(found.files())?;
/// # Ok::<(), emberloom_core::Error>(())
/// ```
pub fn find_source_code() -> Result<FoundCode> {
    let pythons = ["python3", "python"].into_iter().filter_map(python_library);
    let pythons = pythons.map(|folder| (Origin::Python, folder));
    let toolchain = iter::once_with(rust_library).flatten().map(|folder| (Origin::Rust, folder));
    let crates = cargo_registry().map(|folder| (Origin::Crates, folder));
    search(pythons.chain(toolchain).chain(crates), MOST_BYTES)
}

/// What [`find_source_code`] found. It prints as a phrase that says which files, and where.
#[derive(Clone, Debug)]
pub struct FoundCode {
    origin: Origin,
    folder: PathBuf,
    files: Vec<PathBuf>,
    /// Whether files were left out for their size.
    is_partial: bool,
}

impl FoundCode {
    /// The files, sorted. They are the same in every run until their folder changes.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    fn list(origin: Origin, folder: PathBuf, mut room: u64) -> Self {
        let (extension, depth) = match origin {
            Origin::Python => ("py", 1),
            Origin::Rust | Origin::Crates => ("rs", usize::MAX),
        };
        let entries = WalkDir::new(&folder).max_depth(depth).sort_by_file_name().into_iter();
        let paths = entries.flatten().map(walkdir::DirEntry::into_path);
        let paths = paths.filter(|path| path.extension().is_some_and(|it| it == extension));
        let (mut files, mut is_partial) = (Vec::new(), false);
        for (size, path) in paths.filter_map(|path| Some((readable_size(&path)?, path))) {
            is_partial |= size > LARGEST_FILE.min(room);
            if size <= LARGEST_FILE {
                let Some(left) = room.checked_sub(size) else { break };
                room = left;
                files.push(path);
            }
        }
        Self { origin, folder, files, is_partial }
    }
}

impl fmt::Display for FoundCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, owner) = match self.origin {
            Origin::Python => ("top-level", "Python's standard library"),
            Origin::Rust => ("source", "Rust's standard library"),
            Origin::Crates => ("Rust", "the crates that Cargo keeps"),
        };
        let (count, folder) = (self.files.len(), self.folder.display());
        let the = if self.is_partial { "" } else { "the " };
        let files = if count == 1 { "file" } else { "files" };
        write!(f, "{the}{count} {kind} {files} of {owner} in {folder}")
    }
}

#[derive(Clone, Copy, Debug)]
enum Origin {
    Python,
    Rust,
    Crates,
}

/// The files of the first place that has any. Later places are not asked for.
fn search(places: impl IntoIterator<Item = (Origin, PathBuf)>, room: u64) -> Result<FoundCode> {
    let mut listed = places.into_iter().map(|(kind, folder)| FoundCode::list(kind, folder, room));
    listed.find(|found| !found.files.is_empty()).ok_or_else(|| {
        let message = "found no source code on this machine, neither Python's standard library \
                       nor Rust sources; name the data to train on";
        Error::new(ErrorKind::Io, message)
    })
}

fn readable_size(path: &Path) -> Option<u64> {
    let size = path.metadata().ok().filter(|found| found.is_file())?.len();
    File::open(path).is_ok().then_some(size)
}

fn python_library(program: &str) -> Option<PathBuf> {
    let script =
        "import sys, sysconfig; sys.stdout.buffer.write(sysconfig.get_path('stdlib').encode())";
    // `-I` keeps Python from importing the current folder's modules, and `-S` those of packages.
    printed_path(Command::new(program).args(["-I", "-S", "-c", script]))
}

fn rust_library() -> Option<PathBuf> {
    let mut rustc = Command::new("rustc");
    // rustup would download a toolchain that is missing.
    rustc.args(["--print", "sysroot"]).env("RUSTUP_AUTO_INSTALL", "0");
    Some(printed_path(&mut rustc)?.join("lib/rustlib/src/rust/library"))
}

fn cargo_registry() -> Option<PathBuf> {
    let set = env::var_os("CARGO_HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
    Some(set.or_else(|| Some(env::home_dir()?.join(".cargo")))?.join("registry/src"))
}

/// `None` if the program is missing or fails.
fn printed_path(command: &mut Command) -> Option<PathBuf> {
    let output = command.output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.lines().last()?.into())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::TempDir;

    use super::*;

    /// A folder with files of these sizes.
    fn folder(files: &[(&str, u64)]) -> TempDir {
        let folder = TempDir::new().unwrap();
        for &(name, size) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            File::create(path).unwrap().set_len(size).unwrap();
        }
        folder
    }

    #[test]
    fn the_first_place_with_files_gives_them_in_order() {
        let library = folder(&[("os.py", 5), ("abc.py", 5), ("json/tool.py", 5), ("README", 5)]);
        let root = library.path();
        let places = [(Origin::Python, root.join("missing")), (Origin::Python, root.to_owned())];
        let later = iter::once_with(|| panic!("a later place was asked for"));
        let found = search(places.into_iter().chain(later), 100).unwrap();
        assert_eq!(found.files(), [root.join("abc.py"), root.join("os.py")]);
        let phrase = "the 2 top-level files of Python's standard library in";
        assert_eq!(found.to_string(), format!("{phrase} {}", root.display()));
    }

    #[test]
    fn rust_sources_stand_in_up_to_the_limit() {
        let huge = LARGEST_FILE + 1;
        let crates = folder(&[("a/huge.rs", huge), ("a/src/z.rs", 40), ("b.rs", 40), ("c.rs", 40)]);
        let root = crates.path();
        let places = [Origin::Python, Origin::Crates].map(|origin| (origin, root.to_owned()));
        let found = search(places, 100).unwrap();
        assert_eq!(found.files(), [root.join("a/src/z.rs"), root.join("b.rs")]);
        assert!(found.to_string().starts_with("2 Rust files of the crates"), "{found}");
    }

    #[test]
    fn a_machine_without_code_is_told_to_name_data() {
        let empty = folder(&[("notes.txt", 5)]);
        let error = search([(Origin::Rust, empty.path().to_owned())], 100).unwrap_err();
        assert!(error.to_string().ends_with("name the data to train on"), "{error}");
        assert_eq!(printed_path(&mut Command::new(empty.path().join("python3"))), None);
    }
}
