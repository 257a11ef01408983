//! Holds the code to `public-api.txt`, which has a line for each thing that users can rely on.
//!
//! The list is read from the sources, so it covers every feature and needs no nightly compiler.
//! What only the compiler knows, such as whether a type is `Send`, is not in it.

mod listing;
mod macros;
mod modules;
mod print;

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use modules::Modules;

const LIST: &str = "public-api.txt";
const ACCEPT: &str = "EMBERLOOM_ACCEPT_API";

fn api_of_the_code() -> BTreeSet<String> {
    let mut modules = Modules::default();
    modules.read_crate("emberloom", Path::new("src"));
    for entry in fs::read_dir("crates").unwrap() {
        let entry = entry.unwrap();
        let name = format!("emberloom_{}", entry.file_name().display());
        modules.read_crate(&name, &entry.path().join("src"));
    }
    let mut lines = listing::list(&modules, "emberloom");

    let manifest: toml::Table = fs::read_to_string("Cargo.toml").unwrap().parse().unwrap();
    let features = manifest["features"].as_table().unwrap();
    for (name, implied) in features {
        lines.insert(format!("feature {name}"));
        let implied = implied.as_array().unwrap().iter().filter_map(toml::Value::as_str);
        let public = implied.filter(|other| features.contains_key(*other));
        lines.extend(public.map(|other| format!("feature {name} implies {other}")));
    }
    lines
}

#[test]
fn the_list_is_the_public_api() {
    let actual = api_of_the_code();
    if env::var_os(ACCEPT).is_some() {
        fs::write(LIST, actual.iter().flat_map(|line| [line, "\n"]).collect::<String>()).unwrap();
    }
    let listed: BTreeSet<_> = fs::read_to_string(LIST).unwrap().lines().map(String::from).collect();
    let removed = listed.difference(&actual).map(|line| format!("- {line}\n"));
    let added = actual.difference(&listed).map(|line| format!("+ {line}\n"));
    let difference: String = removed.chain(added).collect();
    assert!(
        difference.is_empty(),
        "the code differs from {LIST}:\n\n{difference}\n\
         A removed or changed line (-) breaks users' code: restore it.\n\
         To accept additions (+), which can never be taken back, run this test with {ACCEPT}=1."
    );
}

fn api_of(source: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("lib.rs"), source).unwrap();
    let mut modules = Modules::default();
    modules.read_crate("lib", folder.path());
    listing::list(&modules, "lib").into_iter().collect()
}

#[test]
fn the_lister_finds_what_users_can_reach() {
    let source = r#"
        pub use inner::{Inner as Outer, deep::*};
        pub mod prelude { pub use crate::Outer; }
        #[doc(hidden)] pub fn hidden() {}
        mod inner {
            use std::path::Path;
            #[derive(Clone)] pub struct Inner<T> { pub open: T, closed: u8 }
            pub struct Unreachable;
            impl<T: Copy> Inner<T> {
                #[cfg(feature = "x")] pub fn new(mut path: &Path) -> Inner<T> { todo!() }
                pub(crate) fn private() {}
            }
            impl From<Unreachable> for Inner<u8> {}
            pub mod deep {
                pub enum Closed { A, B(u8) }
                #[non_exhaustive] pub enum Open { A }
                pub trait Shape: Send { type Side; fn area(&self) -> u8 { 0 } }
                macro_rules! shapes { ($($t:ty),*) => {$(impl Shape for $t { type Side = u8; })*}; }
                shapes!(Box<u8>);
            }
        }"#;
    let expected = [
        "lib::Closed  pub enum Closed {} // exactly A, B",
        "lib::Closed::A  enum Closed { A }",
        "lib::Closed::B  enum Closed { B(u8) }",
        "lib::Open  #[non_exhaustive] pub enum Open {}",
        "lib::Open::A  enum Open { A }",
        "lib::Outer  #[derive(Clone)]",
        "lib::Outer  pub struct Inner<T> {}",
        "lib::Outer::new  impl<T: Copy> Outer<T> { #[cfg(feature = \"x\")] \
         pub fn new(path: &std::path::Path) -> Outer<T> {} }",
        "lib::Outer::open  pub open: T",
        "lib::Shape  impl Shape for Box<u8> { type Side = u8; }",
        "lib::Shape  pub trait Shape: Send {} // requires Side",
        "lib::Shape::Side  trait Shape { type Side; }",
        "lib::Shape::area  trait Shape { fn area(&self) -> u8 {} }",
        "lib::prelude  pub mod",
        "lib::prelude::Outer  pub use lib::Outer",
    ];
    assert_eq!(api_of(source), expected);
}

#[test]
#[should_panic(expected = "cannot expand `mystery!`")]
fn the_lister_refuses_a_macro_that_it_cannot_expand() {
    api_of("mystery!();");
}

#[test]
#[should_panic(expected = "lib::make names lib::inner::Secret")]
fn a_signature_may_not_name_a_type_that_users_cannot() {
    api_of("mod inner { pub struct Secret; } pub fn make() -> inner::Secret {}");
}
