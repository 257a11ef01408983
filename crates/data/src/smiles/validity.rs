//! Judges whether a string is a molecule.

use chematic_core::Molecule;
use emberloom_core::unwind;

/// The parsers recurse into branches, so a longer string could overflow the stack.
const MAX_BYTES: usize = 4096;

/// The canonical form of a valid molecule, or `None` if its syntax, valences or aromatic rings are
/// wrong.
///
/// The verdict follows RDKit's. The empty string, and one of more than 4,096 bytes, is invalid.
///
/// ```
/// # use emberloom_data::smiles::canonical;
/// assert_eq!(canonical("OCC").as_deref(), Some("CCO"));
/// assert_eq!(canonical("C(C)(C)(C)(C)C"), None);
/// ```
pub fn canonical(smiles: &str) -> Option<String> {
    if !has_valid_syntax(smiles) {
        return None;
    }
    let molecule = parse(smiles)?;
    unwind::catch(|| Ok(chematic_smiles::rdkit_canonical_smiles(&molecule).ok())).ok()?
}

/// `purr` is strict where `chematic` lets syntax such as `C(=)C` pass.
pub(super) fn has_valid_syntax(smiles: &str) -> bool {
    let read = || Ok(purr::read::read(smiles, &mut purr::write::Writer::new(), None).is_ok());
    smiles.len() <= MAX_BYTES && unwind::catch(read).unwrap_or(false)
}

pub(super) fn parse(smiles: &str) -> Option<Molecule> {
    if smiles.len() > MAX_BYTES {
        return None;
    }
    unwind::catch(|| Ok(chematic_smiles::parse(smiles).ok())).ok()?
}
