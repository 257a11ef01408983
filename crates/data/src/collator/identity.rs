use emberloom_core::{CollateContext, Collator, Result};

/// Hands the items to the objective as they are.
#[derive(Clone, Copy, Debug, Default)]
pub struct IdentityCollator;

impl<Item> Collator<Item> for IdentityCollator {
    type Batch = Vec<Item>;

    fn collate(&self, items: Vec<Item>, _: &CollateContext) -> Result<Vec<Item>> {
        Ok(items)
    }
}
