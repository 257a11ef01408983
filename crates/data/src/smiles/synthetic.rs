use emberloom_core::{Dataset, Error, Random, Result, Seed};

/// Groups with one free bond, at their first atom.
const ENDS: [&str; 16] = [
    "C",
    "CC",
    "C(C)C",
    "F",
    "Cl",
    "Br",
    "O",
    "OC",
    "N",
    "N(C)C",
    "C#N",
    "C(F)(F)F",
    "C(=O)O",
    "C(N)=O",
    "S(C)(=O)=O",
    "[N+](=O)[O-]",
];
/// Chains with a free bond at each end.
const LINKS: [&str; 10] =
    ["C", "CC", "O", "OC", "N", "C(=O)", "C(=O)N", "NC(=O)", "S(=O)(=O)N", "[C@@H](C)"];
/// Rings with a free bond at their first atom and one at `*`. `R` stands for the ring's label.
const RINGS: [&str; 10] = [
    "cRccc(*)ccR",
    "cRcccc(*)cR",
    "cRccc(*)ncR",
    "cRcnc(*)ncR",
    "cRccc(*)sR",
    "cRccc(*)oR",
    "cRnc(*)csR",
    "CRCCC(*)CCR",
    "CRCCN(*)CCR",
    "CRCC(*)COR",
];

/// Valid, vaguely drug-like molecules made by joining rings, chains and end groups at random.
///
/// They are for trying things out without data, and are of no chemical interest.
#[derive(Clone, Copy, Debug)]
pub struct SyntheticMolecules {
    len: usize,
    seed: Seed,
}

impl SyntheticMolecules {
    /// `len` molecules, which may repeat.
    pub fn new(len: usize, seed: impl Into<Seed>) -> Self {
        Self { len, seed: seed.into().derive("molecules") }
    }
}

impl Dataset for SyntheticMolecules {
    type Item = String;

    fn len(&self) -> usize {
        self.len
    }

    fn get(&self, index: usize) -> Result<String> {
        if index >= self.len {
            return Err(Error::index(index, self.len));
        }
        let mut random = self.seed.at(index as u64).random();
        let mut molecule = format!("{}*", pick(&["C", "CC", "CC(C)", "FC(F)"], &mut random));
        for label in 1..=1 + random.below(3) {
            let ring = pick(&RINGS, &mut random).replace('R', &label.to_string());
            molecule = molecule.replace('*', &format!("{}{ring}", pick(&LINKS, &mut random)));
        }
        Ok(molecule.replace('*', pick(&ENDS, &mut random)))
    }
}

fn pick(options: &[&'static str], random: &mut Random) -> &'static str {
    options[random.below(options.len())]
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::smiles::canonical;

    #[test]
    fn molecules_are_valid_and_varied() {
        let molecules = SyntheticMolecules::new(500, 0);
        let judge = |text: String| canonical(&text).unwrap_or_else(|| panic!("{text} is invalid"));
        let distinct: HashSet<_> =
            (0..500).map(|index| judge(molecules.get(index).unwrap())).collect();
        assert!(distinct.len() > 480, "{}", distinct.len());
    }
}
