//! Expands the macros that stand where items do.

use std::collections::BTreeMap;

use proc_macro2::TokenTree;
use syn::{ImplItem, Item, Macro};

/// The rules of a crate's `macro_rules!`, by name.
#[derive(Default)]
pub(crate) struct Macros(pub(crate) BTreeMap<String, Vec<TokenTree>>);

impl Macros {
    /// The items that `item` stands for.
    pub(crate) fn expand(&self, item: Item) -> Vec<Item> {
        match item {
            Item::Macro(call) => syn::parse_file(&self.text(&call.mac)).unwrap().items,
            Item::Impl(mut block) => {
                let members = block.items.into_iter().flat_map(|member| match member {
                    ImplItem::Macro(call) => {
                        let text = format!("impl T {{ {} }}", self.text(&call.mac));
                        syn::parse_str::<syn::ItemImpl>(&text).unwrap().items
                    }
                    member => vec![member],
                });
                block.items = members.collect();
                vec![block.into()]
            }
            item => vec![item],
        }
    }

    fn text(&self, call: &Macro) -> String {
        let name = call.path.segments.last().unwrap().ident.to_string();
        let arguments = call.tokens.to_string();
        if name == "thread_local" && !arguments.contains("pub static") {
            return String::new();
        }
        let text = self.0.get(&name).and_then(|rules| transcribe(rules, &arguments));
        let text = text.unwrap_or_else(|| panic!("the lister cannot expand `{name}!`"));
        text.replace("$ crate", "crate")
    }
}

/// Applies a macro of one rule: `() => { ... };` or `($(...),*) => {$(...)*};`.
fn transcribe(rules: &[TokenTree], arguments: &str) -> Option<String> {
    let [TokenTree::Group(pattern), _, _, TokenTree::Group(body), _] = rules else { return None };
    let (pattern, body) = (pattern.stream().to_string(), body.stream().to_string());
    if pattern.is_empty() {
        return Some(body);
    }
    let pattern = pattern.strip_prefix("$ (")?.strip_suffix(") ,*")?;
    let body = body.strip_prefix("$ (")?.strip_suffix(") *")?;
    let names: Vec<_> = pattern.split("$ ").filter_map(|part| part.split_once(" :")).collect();
    let repeat = |argument: &str| {
        let values = names.iter().zip(argument.trim().splitn(names.len(), ' '));
        values.fold(body.into(), |body: String, ((name, _), value)| {
            body.replace(&format!("$ {name}"), value)
        })
    };
    Some(arguments.split(',').map(repeat).collect())
}
