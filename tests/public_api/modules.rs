//! Reads crates into modules, and finds what a path in one of them refers to.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use quote::ToTokens;
use syn::{Attribute, Ident, Item, UseTree, Visibility};

use crate::macros::Macros;

/// Every module, by its full path.
#[derive(Default)]
pub(crate) struct Modules(pub(crate) BTreeMap<String, Module>);

#[derive(Default)]
pub(crate) struct Module {
    pub(crate) items: Vec<Item>,
    pub(crate) names: Vec<Name>,
    /// The `cfg` attributes of this module and of those around it.
    pub(crate) gates: Vec<String>,
}

/// Something in a module's scope. A glob is named `*`.
pub(crate) struct Name {
    pub(crate) name: String,
    pub(crate) public: bool,
    pub(crate) gates: Vec<String>,
    /// It has no `pub` of any kind, so no glob takes it along.
    private: bool,
    origin: Origin,
}

enum Origin {
    Defined(Target),
    Imported(Vec<String>),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Target {
    Module(String),
    Item { module: String, index: usize },
    Foreign(String),
}

impl Modules {
    pub(crate) fn read_crate(&mut self, name: &str, folder: &Path) {
        let mut macros = Macros::default();
        let mut modules = BTreeMap::new();
        let mut pending = vec![(name.to_owned(), folder.to_owned(), vec![], parse(folder, "lib"))];
        while let Some((path, folder, outer, items)) = pending.pop() {
            let mut module = Module { gates: outer, ..Module::default() };
            for item in items.into_iter().filter(|item| !only_in_tests(item)) {
                match &item {
                    Item::Macro(syn::ItemMacro { ident: Some(name), attrs, mac, .. }) => {
                        assert!(!has(attrs, "macro_export"), "the lister cannot list `{name}!`");
                        macros.0.insert(name.to_string(), mac.tokens.clone().into_iter().collect());
                        continue;
                    }
                    Item::Mod(child) => {
                        let name = child.ident.to_string();
                        let inline = child.content.clone().map(|(_, items)| items);
                        let items = inline.unwrap_or_else(|| parse(&folder, &name));
                        let gates = [module.gates.clone(), gates(&child.attrs)].concat();
                        pending.push((format!("{path}::{name}"), folder.join(name), gates, items));
                    }
                    _ => {}
                }
                module.items.push(item);
            }
            modules.insert(path, module);
        }
        for (path, module) in &mut modules {
            module.items = module.items.drain(..).flat_map(|item| macros.expand(item)).collect();
            let items = module.items.iter().enumerate();
            module.names = items.flat_map(|(index, item)| names(path, index, item)).collect();
        }
        self.0.extend(modules);
    }

    /// What `path` means in `module`: several things, if they are of different namespaces.
    pub(crate) fn resolve(&self, module: &str, path: &[String]) -> Vec<Target> {
        let mut found = vec![Target::Module(module.into())];
        for (place, name) in path.iter().enumerate() {
            let step = |target| match target {
                Target::Module(module) => match format!("{module}::{name}") {
                    // In `use export::export`, the first is the module and not the import itself.
                    child if place + 1 < path.len() && self.0.contains_key(&child) => {
                        vec![Target::Module(child)]
                    }
                    _ => self.look_up(&module, name),
                },
                Target::Foreign(path) => vec![Target::Foreign(format!("{path}::{name}"))],
                Target::Item { .. } => vec![],
            };
            found = found.into_iter().flat_map(step).collect();
            if place == 0 && found.is_empty() {
                found.push(Target::Foreign(name.clone()));
            }
        }
        found
    }

    pub(crate) fn targets(&self, module: &str, name: &Name) -> Vec<Target> {
        match &name.origin {
            Origin::Defined(target) => vec![target.clone()],
            // As in `use glob::glob`, which would otherwise be looked up without end.
            Origin::Imported(path)
                if path[0] == name.name
                    && !self.0.contains_key(&format!("{module}::{}", path[0])) =>
            {
                vec![Target::Foreign(path.join("::"))]
            }
            Origin::Imported(path) => self.resolve(module, path),
        }
    }

    fn look_up(&self, module: &str, name: &str) -> Vec<Target> {
        let targets = |wanted: &str| -> Vec<_> {
            let names = self.0[module].names.iter().filter(|name| name.name == wanted);
            names.flat_map(|name| self.targets(module, name)).collect()
        };
        match name {
            "crate" => vec![Target::Module(module.split("::").next().unwrap().into())],
            _ if self.0.contains_key(name) => vec![Target::Module(name.into())],
            "self" => vec![Target::Module(module.into())],
            "super" => vec![Target::Module(module.rsplit_once("::").unwrap().0.into())],
            _ if self.0[module].names.iter().any(|other| other.name == name) => targets(name),
            _ => {
                let globs = self.0[module].names.iter().filter(|it| it.name == "*" && it.public);
                let inside = |target| match target {
                    Target::Module(module) => {
                        let mut names = self.0[&module].names.iter();
                        let private = names.any(|it| it.name == name && it.private);
                        if private { vec![] } else { self.look_up(&module, name) }
                    }
                    _ => panic!("the lister cannot follow a glob in {module}"),
                };
                globs.flat_map(|glob| self.targets(module, glob)).flat_map(inside).collect()
            }
        }
    }
}

fn parse(folder: &Path, name: &str) -> Vec<Item> {
    let text = fs::read_to_string(folder.join(format!("{name}.rs")))
        .or_else(|_| fs::read_to_string(folder.join(name).join("mod.rs")));
    let text = text.unwrap_or_else(|error| panic!("`mod {name}` in {folder:?}: {error}"));
    syn::parse_file(&text).unwrap().items
}

/// The names that the item at `index` of `module` brings into scope.
fn names(module: &str, index: usize, item: &Item) -> Vec<Name> {
    let defined = |name: &Ident| {
        vec![(name.to_string(), Origin::Defined(Target::Item { module: module.into(), index }))]
    };
    let (attrs, visibility, names) = match item {
        Item::Const(it) => (&it.attrs, &it.vis, defined(&it.ident)),
        Item::Enum(it) => (&it.attrs, &it.vis, defined(&it.ident)),
        Item::Fn(it) => (&it.attrs, &it.vis, defined(&it.sig.ident)),
        Item::Static(it) => (&it.attrs, &it.vis, defined(&it.ident)),
        Item::Struct(it) => (&it.attrs, &it.vis, defined(&it.ident)),
        Item::Trait(it) => (&it.attrs, &it.vis, defined(&it.ident)),
        Item::Type(it) => (&it.attrs, &it.vis, defined(&it.ident)),
        Item::Use(it) => (&it.attrs, &it.vis, imports(&it.tree, &[])),
        Item::Mod(it) => {
            let target = Target::Module(format!("{module}::{}", it.ident));
            (&it.attrs, &it.vis, vec![(it.ident.to_string(), Origin::Defined(target))])
        }
        Item::Impl(_) => return vec![],
        Item::ForeignMod(it) if !it.to_token_stream().to_string().contains(" pub ") => {
            return vec![];
        }
        _ => panic!("the lister does not understand `{}` in {module}", item.to_token_stream()),
    };
    let (public, private) =
        (is_public(visibility, attrs), matches!(visibility, Visibility::Inherited));
    let named = |(name, origin)| Name { name, public, private, gates: gates(attrs), origin };
    names.into_iter().map(named).collect()
}

fn imports(tree: &UseTree, prefix: &[String]) -> Vec<(String, Origin)> {
    let path = |last: &Ident| match last.to_string() {
        last if last == "self" && !prefix.is_empty() => prefix.to_vec(),
        last => [prefix, &[last]].concat(),
    };
    match tree {
        UseTree::Path(it) => imports(&it.tree, &path(&it.ident)),
        UseTree::Group(it) => it.items.iter().flat_map(|tree| imports(tree, prefix)).collect(),
        UseTree::Glob(_) => vec![("*".into(), Origin::Imported(prefix.to_vec()))],
        UseTree::Rename(it) => vec![(it.rename.to_string(), Origin::Imported(path(&it.ident)))],
        UseTree::Name(it) => {
            vec![(path(&it.ident).pop().unwrap(), Origin::Imported(path(&it.ident)))]
        }
    }
}

fn only_in_tests(item: &Item) -> bool {
    let attrs = match item {
        Item::Mod(it) => &it.attrs,
        Item::Impl(it) => &it.attrs,
        Item::Use(it) => &it.attrs,
        _ => return false,
    };
    gates(attrs).iter().any(|gate| gate == "#[cfg(test)]" || gate.starts_with("#[cfg(all(test,"))
}

pub(crate) fn gates(attrs: &[Attribute]) -> Vec<String> {
    let gates = attrs.iter().filter(|attr| attr.path().is_ident("cfg"));
    gates.map(crate::print::attribute).collect()
}

pub(crate) fn has(attrs: &[Attribute], name: &str) -> bool {
    attrs.iter().any(|attr| attr.path().is_ident(name))
}

pub(crate) fn is_hidden(attrs: &[Attribute]) -> bool {
    attrs.iter().any(|attr| attr.meta.to_token_stream().to_string() == "doc (hidden)")
}

pub(crate) fn is_public(visibility: &Visibility, attrs: &[Attribute]) -> bool {
    matches!(visibility, Visibility::Public(_)) && !is_hidden(attrs)
}
