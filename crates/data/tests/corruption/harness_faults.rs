//! The harness finds what it is there to find.

use std::hint::black_box;
use std::{fs, panic, thread};

use crate::harness::Trial;

/// What the harness says of a reader that does `fault` when its file is cut.
fn report(fault: fn() -> Result<(), String>) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "valid").unwrap();
    let path = file.path().to_owned();
    let read = move || if fs::read(&path).unwrap().len() < 5 { fault() } else { Ok(()) };
    let trial = Trial::new(file.path(), read).naming("the file").cases(32);
    let report = panic::catch_unwind(panic::AssertUnwindSafe(|| trial.run()));
    *report.unwrap_err().downcast().unwrap()
}

#[test]
fn a_panic_is_a_fault_even_if_it_is_caught() {
    assert!(report(|| panic!("at once")).contains("at once"));
    let caught = || panic::catch_unwind(|| panic!("inside")).or(Err("the file is damaged".into()));
    assert!(report(caught).contains("inside"));
}

#[test]
fn a_huge_allocation_is_a_fault_on_any_thread() {
    let fault = || {
        thread::spawn(|| black_box(Vec::<u8>::with_capacity(1 << 60))).join().unwrap();
        Ok(())
    };
    assert!(report(fault).contains(&format!("asks for {} bytes", 1_u64 << 60)));
}

#[test]
fn an_error_must_name_the_file() {
    assert!(report(|| Err("bad length".into())).contains("no name in \"bad length\""));
}

#[test]
fn a_refusal_is_given_back() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let trial = Trial::new(file.path(), || Err::<(), _>("the file is empty")).naming("the file");
    assert_eq!(trial.refusal(Vec::clear), "the file is empty");
}
