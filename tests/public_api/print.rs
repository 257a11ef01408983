//! Prints a declaration on one line, without what users cannot rely on.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Item};

use crate::modules::{Modules, Target};

/// Drops bodies and docs, and spells each type by its public path, however it was imported.
pub(crate) struct Normalizer<'a> {
    pub(crate) modules: &'a Modules,
    pub(crate) paths: &'a BTreeMap<Target, String>,
    pub(crate) module: &'a str,
    pub(crate) type_parameters: BTreeSet<String>,
    /// Our own types and traits that were met: the public path, or else the private one.
    pub(crate) named: Vec<Result<String, String>>,
}

impl VisitMut for Normalizer<'_> {
    fn visit_attributes_mut(&mut self, attrs: &mut Vec<Attribute>) {
        attrs.retain(|attr| match attr.path().to_token_stream().to_string().as_str() {
            "cfg" | "default" | "deprecated" | "non_exhaustive" | "repr" | "serde" => true,
            "allow" | "cold" | "derive" | "doc" | "error" | "expect" | "inline" | "module"
            | "must_use" | "track_caller" => false,
            "cfg_attr" if attribute(attr).contains(", expect(") => false,
            other => panic!("the lister does not understand #[{other}] in {}", self.module),
        });
    }

    fn visit_block_mut(&mut self, block: &mut syn::Block) {
        block.stmts.clear();
    }

    fn visit_expr_mut(&mut self, value: &mut syn::Expr) {
        if !matches!(value, syn::Expr::Lit(_)) {
            *value = syn::parse_quote!(_);
        }
    }

    fn visit_pat_ident_mut(&mut self, pattern: &mut syn::PatIdent) {
        pattern.mutability = None;
    }

    fn visit_receiver_mut(&mut self, receiver: &mut syn::Receiver) {
        receiver.mutability = receiver.mutability.filter(|_| receiver.reference.is_some());
    }

    fn visit_generics_mut(&mut self, generics: &mut syn::Generics) {
        self.type_parameters.extend(generics.type_params().map(|it| it.ident.to_string()));
        visit_mut::visit_generics_mut(self, generics);
    }

    /// Users see through a private alias.
    fn visit_type_mut(&mut self, ty: &mut syn::Type) {
        let name = [ty.to_token_stream().to_string()];
        if let Some(target) = self.modules.resolve(self.module, &name).pop()
            && let Target::Item { module, index } = &target
            && let Item::Type(alias) = &self.modules.0[module].items[*index]
            && module == self.module
            && !self.paths.contains_key(&target)
        {
            *ty = (*alias.ty).clone();
        }
        visit_mut::visit_type_mut(self, ty);
    }

    fn visit_path_mut(&mut self, path: &mut syn::Path) {
        let names: Vec<_> = path.segments.iter().map(|it| it.ident.to_string()).collect();
        if !self.type_parameters.contains(&names[0]) {
            let spelled = match self.modules.resolve(self.module, &names).pop() {
                Some(Target::Foreign(path)) => path,
                Some(ref target @ Target::Item { ref module, .. }) => {
                    let private = format!("{module}::{}", names.last().unwrap());
                    let named = self.paths.get(target).cloned().ok_or(private);
                    self.named.push(named.clone());
                    named.unwrap_or_else(|path| path).split_once("::").unwrap().1.into()
                }
                _ => panic!("the lister cannot resolve {names:?} in {}", self.module),
            };
            let arguments = path.segments.pop().unwrap().into_value().arguments;
            *path = syn::parse_str(&spelled).unwrap();
            path.segments.last_mut().unwrap().arguments = arguments;
        }
        visit_mut::visit_path_mut(self, path);
    }
}

pub(crate) fn line(item: Item) -> String {
    let text =
        prettyplease::unparse(&syn::File { shebang: None, attrs: vec![], items: vec![item] });
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let breaks = [("( ", "("), ("< ", "<"), (", )", ")"), (", >", ">"), (", }", " }")];
    let text = breaks.iter().fold(text, |text, (broken, whole)| text.replace(broken, whole));
    text.replace(", {", " {")
}

pub(crate) fn item(tokens: TokenStream) -> Item {
    syn::parse2(tokens.clone()).unwrap_or_else(|error| panic!("`{tokens}`: {error}"))
}

pub(crate) fn attribute(attr: &Attribute) -> String {
    line(item(quote!(#attr struct S;))).replace(" struct S;", "")
}
