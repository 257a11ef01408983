//! The manual's links lead somewhere, and its code is among the doctests.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

#[derive(Default)]
struct Page {
    links: Vec<String>,
    /// As GitHub makes them of headings.
    anchors: Vec<String>,
    /// The tag of each block of code.
    languages: Vec<String>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let (text, mut page, mut heading) =
            (fs::read_to_string(path).unwrap(), Self::default(), None);
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.into_string());
                }
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(tag))) => {
                    page.languages.push(tag.into_string());
                }
                Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
                Event::Text(words) | Event::Code(words) => {
                    heading.iter_mut().for_each(|heading| heading.push_str(&words));
                }
                Event::End(TagEnd::Heading(_)) => {
                    let mut anchor = heading.take().unwrap().to_lowercase().replace(' ', "-");
                    anchor.retain(|it| it.is_alphanumeric() || "-_".contains(it));
                    page.anchors.push(anchor);
                }
                _ => {}
            }
        }
        page
    }
}

fn pages() -> Vec<PathBuf> {
    let files = ["docs", "docs/reference"].into_iter().flat_map(|it| fs::read_dir(it).unwrap());
    let files = files.map(|file| file.unwrap().path());
    files
        .filter(|it| it.extension().is_some_and(|it| it == "md"))
        .chain(["README.md".into()])
        .collect()
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for path in pages() {
        for link in Page::read(&path).links.into_iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || Page::read(&target).anchors.iter().any(|it| it == anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_is_in_the_readme_and_its_code_is_compiled() {
    let (listed, doctests) =
        (Page::read("README.md".as_ref()).links, include_str!("../src/manual.rs"));
    for path in pages() {
        let name = path.to_str().unwrap().replace('\\', "/");
        assert!(name == "README.md" || listed.contains(&name), "the README lacks {name}");
        assert!(doctests.contains(&format!("\"../{name}\"")), "src/manual.rs lacks {name}");
        for tag in Page::read(&path).languages {
            let known = ["rust", "rust,no_run", "sh", "text", "toml", "json", "python"];
            assert!(
                known.contains(&&*tag),
                "{name} has a block of {tag:?}, and not one of {known:?}"
            );
        }
    }
}
