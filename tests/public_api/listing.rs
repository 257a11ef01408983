//! Walks from the facade to all that it exports, and writes a line for each part.
//!
//! Where an addition would break users (a variant of an exhaustive enum, a required method), the
//! line of the whole names its parts, so that the addition shows as a change.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::visit_mut::VisitMut;
use syn::{Attribute, ImplItem, Item, ItemImpl, Token, TraitItem};

use crate::modules::{Modules, Target, gates, has, is_hidden, is_public};
use crate::print::{self, Normalizer};

struct Listing<'a> {
    modules: &'a Modules,
    /// The shortest public path of each item.
    paths: BTreeMap<Target, String>,
    lines: BTreeSet<String>,
}

/// The module in which an item is written, its public path, and the `cfg`s on the way to it.
struct Place<'a> {
    module: &'a str,
    path: String,
    gates: Vec<String>,
}

pub(crate) fn list(modules: &Modules, root: &str) -> BTreeSet<String> {
    let mut listing = Listing { modules, paths: BTreeMap::new(), lines: BTreeSet::new() };
    for (target, place) in exports(modules, root) {
        let first = listing.paths.entry(target.clone()).or_insert(place.path.clone()).clone();
        match target {
            Target::Foreign(path) => listing.push(&place, "", &format!("pub use {path}")),
            Target::Module(_) => listing.push(&place, "", "pub mod"),
            _ if first != place.path => listing.push(&place, "", &format!("pub use {first}")),
            Target::Item { .. } => {}
        }
    }
    for (target, place) in exports(modules, root) {
        if let Target::Item { module, index } = &target
            && listing.paths[&target] == place.path
        {
            listing.item(&Place { module, ..place }, &modules.0[module].items[*index]);
        }
    }
    for (path, module) in &modules.0 {
        for item in &module.items {
            if let Item::Impl(block) = item {
                listing.implementation(path, block);
            }
        }
    }
    listing.lines
}

/// Every public path under `root`, the shortest first.
fn exports<'a>(modules: &'a Modules, root: &str) -> Vec<(Target, Place<'a>)> {
    let mut found = vec![];
    let mut pending = VecDeque::from([(root.to_owned(), root.to_owned(), vec![])]);
    while let Some((module, prefix, outer)) = pending.pop_front() {
        let (module, contents) = modules.0.get_key_value(&module).unwrap();
        for name in contents.names.iter().filter(|name| name.public) {
            let gates = [outer.as_slice(), &name.gates].concat();
            let targets = modules.targets(module, name);
            assert!(!targets.is_empty(), "the lister cannot resolve {module}::{}", name.name);
            for target in targets {
                let path = format!("{prefix}::{}", name.name);
                match (&target, name.name.as_str()) {
                    (Target::Module(inner), "*") => {
                        pending.push_back((inner.clone(), prefix.clone(), gates.clone()));
                        continue;
                    }
                    (_, "*") => panic!("the lister cannot follow a glob in {module}"),
                    (Target::Module(inner), _) => {
                        pending.push_back((inner.clone(), path.clone(), gates.clone()));
                    }
                    _ => {}
                }
                found.push((target, Place { module, path, gates: gates.clone() }));
            }
        }
    }
    found.sort_by_key(|(_, place)| (place.path.matches("::").count(), is_prelude(&place.path)));
    found
}

fn is_prelude(path: &str) -> bool {
    path.contains("::prelude::")
}

impl Listing<'_> {
    fn item(&mut self, place: &Place, item: &Item) {
        match item {
            Item::Struct(it) => {
                let syn::ItemStruct { attrs, ident, generics, fields, .. } = it;
                let mut names = vec![];
                for (member, field) in fields.members().zip(fields) {
                    let syn::Field { attrs, vis, ty, .. } = field;
                    if is_public(vis, attrs) {
                        let name = quote!(#member).to_string();
                        let text =
                            self.text(place, quote!(struct S #generics { #(#attrs)* pub f: #ty }));
                        let text = text.split_once("{ ").unwrap().1.trim_end_matches(" }");
                        self.push(place, &name, &text.replace("pub f:", &format!("pub {name}:")));
                        names.push(name);
                    }
                }
                let exact = names.len() == fields.len() && !has(attrs, "non_exhaustive");
                let bounds = &generics.where_clause;
                let head = quote!(#(#attrs)* pub struct #ident #generics #bounds {});
                self.whole(place, attrs, head, exact.then_some(("exactly", names)));
            }
            Item::Enum(syn::ItemEnum { attrs, ident, generics, variants, .. }) => {
                for variant in variants.iter().filter(|it| !is_hidden(&it.attrs)) {
                    self.part(place, &variant.ident, quote!(enum #ident #generics { #variant }));
                }
                let names = variants.iter().map(|it| it.ident.to_string()).collect();
                let bounds = &generics.where_clause;
                let head = quote!(#(#attrs)* pub enum #ident #generics #bounds {});
                let exact = !has(attrs, "non_exhaustive");
                self.whole(place, attrs, head, exact.then_some(("exactly", names)));
            }
            Item::Trait(it) => {
                let syn::ItemTrait { ident, generics, .. } = it;
                let mut required = vec![];
                for member in &it.items {
                    let (name, attrs, provided) = match member {
                        TraitItem::Fn(it) => (&it.sig.ident, &it.attrs, it.default.is_some()),
                        TraitItem::Type(it) => (&it.ident, &it.attrs, it.default.is_some()),
                        TraitItem::Const(it) => (&it.ident, &it.attrs, it.default.is_some()),
                        _ => panic!("the lister does not understand a member of {}", place.path),
                    };
                    required.extend((!provided).then(|| name.to_string()));
                    if !is_hidden(attrs) {
                        self.part(place, name, quote!(trait #ident #generics { #member }));
                    }
                }
                let head = syn::ItemTrait { items: vec![], ..it.clone() };
                self.whole(place, &[], quote!(#head), Some(("requires", required)));
            }
            item => self.whole(place, &[], quote!(#item), None),
        }
    }

    /// Lists a block under the first of our types or traits that it names, if all are public.
    fn implementation(&mut self, module: &str, block: &ItemImpl) {
        let head = ItemImpl { attrs: vec![], items: vec![], ..block.clone() };
        let (generics, subject) = (&head.generics, &head.self_ty);
        let of_subject = self.normalize(module, quote!(impl #generics #subject {})).1;
        let of_bounds = self.normalize(module, quote!(impl #generics Self {})).1.len();
        let mut named = self.normalize(module, quote!(#head)).1.split_off(of_bounds);
        named.splice(..0, of_subject.into_iter().skip(of_bounds));
        let Ok(named) = named.into_iter().collect::<Result<Vec<_>, _>>() else { return };
        let Some(path) = named.into_iter().next().filter(|_| !is_hidden(&block.attrs)) else {
            return;
        };
        let gates = [self.modules.0[module].gates.clone(), gates(&block.attrs)].concat();
        let place = Place { module, path, gates };
        let with = |items| ItemImpl { items, ..head.clone() };
        if block.trait_.is_some() {
            let types = block.items.iter().filter(|it| matches!(it, ImplItem::Type(_)));
            let block = with(types.cloned().collect());
            return self.whole(&place, &[], quote!(#block), None);
        }
        for member in &block.items {
            let (name, visibility, attrs) = match member {
                ImplItem::Fn(it) => (&it.sig.ident, &it.vis, &it.attrs),
                ImplItem::Const(it) => (&it.ident, &it.vis, &it.attrs),
                _ => panic!("the lister does not understand a member of {}", place.path),
            };
            if is_public(visibility, attrs) {
                let block = with(vec![member.clone()]);
                self.part(&place, name, quote!(#block));
            }
        }
    }

    fn whole(
        &mut self,
        place: &Place,
        attrs: &[Attribute],
        head: TokenStream,
        closed: Option<(&str, Vec<String>)>,
    ) {
        let mut text = self.text(place, head);
        if let Some((word, names)) = closed {
            let names = if names.is_empty() { "nothing".into() } else { names.join(", ") };
            text += &format!(" // {word} {names}");
        }
        self.push(place, "", &text);
        for attr in attrs.iter().filter(|attr| attr.path().is_ident("derive")) {
            let traits = attr.parse_args_with(Punctuated::<syn::Path, Token![,]>::parse_terminated);
            for path in traits.unwrap() {
                self.push(
                    place,
                    "",
                    &format!("#[derive({})]", path.segments.last().unwrap().ident),
                );
            }
        }
    }

    fn part(&mut self, place: &Place, name: &syn::Ident, tokens: TokenStream) {
        let text = self.text(place, tokens);
        self.push(place, &name.to_string(), &text);
    }

    fn text(&self, place: &Place, tokens: TokenStream) -> String {
        let (item, named) = self.normalize(place.module, tokens);
        let text = print::line(item);
        if let Some(Err(private)) = named.iter().find(|named| named.is_err()) {
            panic!("{} names {private}, which is not exported, in `{text}`", place.path);
        }
        text
    }

    fn normalize(&self, module: &str, tokens: TokenStream) -> (Item, Vec<Result<String, String>>) {
        let (modules, paths, type_parameters) = (self.modules, &self.paths, BTreeSet::new());
        let mut normalizer = Normalizer { modules, paths, module, type_parameters, named: vec![] };
        let mut item = print::item(tokens);
        normalizer.visit_item_mut(&mut item);
        (item, normalizer.named)
    }

    fn push(&mut self, place: &Place, member: &str, text: &str) {
        let separator = if member.is_empty() { "" } else { "::" };
        let gates: BTreeSet<_> = place.gates.iter().filter(|gate| !text.contains(*gate)).collect();
        let gates: String = gates.into_iter().flat_map(|gate| [gate, " "]).collect();
        self.lines.insert(format!("{}{separator}{member}  {gates}{text}", place.path));
    }
}
